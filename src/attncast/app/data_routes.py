"""The steps before a fit: choosing a file, answering the reader's questions, and choosing what to forecast."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from holidays.registry import EntityLoader
from starlette.datastructures import ImmutableMultiDict, QueryParams

from attncast.app.future_values import FutureGrid
from attncast.app.options import SETTING_NAMES, Options, parse_options
from attncast.app.questions import build_question, list_named_options
from attncast.app.responses import build_download, build_url, render_page
from attncast.app.runs import Run
from attncast.app.uploads import Upload, generate_example
from attncast.app.workspace import WorkspaceDependency
from attncast.calendar import Calendar
from attncast.config.options import resolve_options
from attncast.config.settings import MAX_HORIZON
from attncast.data.covariates import find_unused_columns
from attncast.data.dataset import Dataset
from attncast.data.future import describe_missing_future
from attncast.data.plan import choose_plan_and_split
from attncast.errors import AmbiguityError, DataError
from attncast.forecaster import Forecaster
from attncast.io.schema import STOCK_OUT
from attncast.report.figures.base import get_value_title
from attncast.report.figures.data import build_history_figure
from attncast.report.time_axis import format_date_range, locate_rows
from attncast.translation import translate

router = APIRouter()


async def _read_body(request: Request) -> bytes:
    return await request.body()


async def _read_form(request: Request) -> ImmutableMultiDict[str, str]:
    """The query's parameters, then those of a URL-encoded body."""
    return ImmutableMultiDict([*request.query_params.multi_items(), *QueryParams(await request.body()).multi_items()])


FormDependency = Annotated[ImmutableMultiDict, Depends(_read_form)]


@router.get("/")
def show_start() -> Response:
    return render_page("start.html", error="")


@router.post("/data")
def add_upload(workspace: WorkspaceDependency, content: Annotated[bytes, Depends(_read_body)], name: str = "") -> Any:
    """The body is the file called `name`, or with no `name`, pasted cells."""
    upload = Upload(name, content) if name else Upload("pasted.txt", content, is_on_disk=False)
    return {"location": f"/data/{workspace.uploads.add_item(upload)}"}


@router.post("/example")
def add_example(workspace: WorkspaceDependency) -> Any:
    options = {"horizon": 14, "future": translate("promotion"), "target": translate("sales")}
    return {"location": build_url(f"/data/{workspace.uploads.add_item(generate_example())}", options)}


@router.get("/data/{key}")
def show_data(
    workspace: WorkspaceDependency, request: Request, key: str, series: Annotated[int, Query(ge=0)] = 0
) -> Response:
    upload, options = workspace.uploads.get_item(key), parse_options(request.query_params)
    context: dict[str, Any] = {"upload": upload, "path": f"/data/{key}", "options": options}
    read_options = {name: value for name, value in options.items() if name not in SETTING_NAMES}
    try:
        dataset = upload.read_preview(read_options)
        plan, _ = choose_plan_and_split(dataset.panel, resolve_options({})[0])
    except DataError as error:
        if isinstance(error, AmbiguityError) and error.option not in options:  # or the answer was wrong
            return render_page("question.html", question=build_question(error), **context)
        return render_page("start.html", error=str(error), fields=list_named_options(error), **context)
    horizon = resolve_options({"horizon": options.get("horizon")})[0].horizon or plan.horizon
    context |= _describe_data(dataset, min(series, dataset.panel.series_count - 1))
    context |= _describe_horizon(dataset.panel.calendar, horizon)
    return render_page("data.html", read_options=read_options, **context)


@router.get("/data/{key}/file")
def download_upload(workspace: WorkspaceDependency, key: str) -> Response:
    upload = workspace.uploads.get_item(key)
    return build_download(upload.name, upload.content)


@router.get("/data/{key}/future")
def show_future_values(workspace: WorkspaceDependency, request: Request, key: str) -> Response:
    upload, options = workspace.uploads.get_item(key), parse_options(request.query_params)
    dataset, path = upload.read_dataset(options), f"/data/{key}"
    grid = _build_missing_grid(dataset, options)
    if grid is None:
        raise DataError("The file already holds every known-ahead value.")
    series_count = dataset.panel.series_count
    return render_page("future.html", grid=grid, upload=upload, path=path, options=options, series_count=series_count)


@router.post("/data/{key}/runs")
def start_run(workspace: WorkspaceDependency, key: str, form: FormDependency) -> Any:
    upload, options = workspace.uploads.get_item(key), parse_options(form)
    dataset, future_table = upload.read_dataset(options), None
    if grid := _build_missing_grid(dataset, options):
        if "cell" not in form:
            return {"location": build_url(f"/data/{key}/future", options)}
        future_table = grid.parse_cells(form.getlist("cell"))
    keywords: dict[str, Any] = options
    run = Run(upload, f"/data/{key}", options, dataset.parsed, future_table, Forecaster(**keywords))
    return {"location": f"/runs/{workspace.start_run(run)}"}


def _describe_data(dataset: Dataset, series_index: int) -> dict[str, Any]:
    panel, frame = dataset.panel, dataset.parsed.rows.frame
    rows = [panel.starts.min() - panel.starts[0], (panel.starts + panel.lengths).max() - 1 - panel.starts[0]]
    columns = [name for name in find_unused_columns(frame, ()) if name != STOCK_OUT]
    return {
        "dataset": dataset,
        "target": get_value_title(dataset),
        "dates": format_date_range(panel.calendar, locate_rows(panel, 0, rows)),
        "figure": build_history_figure(dataset, series_index),
        "series_index": series_index,
        "series_names": dict(enumerate([] if panel.ids is None else panel.ids.astype(str))),
        "columns": columns,
        "numeric_columns": [name for name in columns if frame[name].dtype.kind in "fiu"],
        "countries": list(EntityLoader.get_country_codes(include_aliases=False))
        if panel.calendar.supports_holidays
        else [],
    }


def _describe_horizon(calendar: Calendar, horizon: int) -> dict[str, Any]:
    """The units in which a horizon can be given, by their length in steps, and the longest that divides `horizon`."""
    cycles = {round(length): name for name, length in calendar.get_cycle_lengths().items()}
    units = {length: translate(f"{name}s") for length, name in (cycles | {1: calendar.unit}).items()}
    units = dict(sorted(item for item in units.items() if item[0] <= MAX_HORIZON))
    unit_length = max(length for length in units if horizon % length == 0 and (length < horizon or length == 1))
    return {"horizon": horizon, "units": units, "unit_length": unit_length, "max_horizon": MAX_HORIZON}


def _build_missing_grid(dataset: Dataset, options: Options) -> FutureGrid | None:
    """The values to ask for, if the file lacks some for every series. In a panel, they apply to all series."""
    panel, covariates, settings = dataset.panel, dataset.covariates, resolve_options(options)[0]
    if not covariates:
        return None
    step_count = settings.horizon or choose_plan_and_split(panel, settings)[0].horizon
    if len(describe_missing_future(panel, panel.get_end_origins(), step_count, covariates)) < panel.series_count:
        return None
    grid = FutureGrid.from_series(panel, covariates, int((panel.starts + panel.lengths).argmax()), step_count)
    return grid.select_incomplete_columns()
