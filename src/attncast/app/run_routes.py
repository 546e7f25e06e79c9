"""The steps after the click: the fit's progress, its result, and the downloads."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import RedirectResponse

from attncast.app import results
from attncast.app.data_routes import FormDependency
from attncast.app.options import FUTURE_FILE_NAME
from attncast.app.responses import build_download, build_url, render_page
from attncast.app.runs import Run
from attncast.app.workspace import WorkspaceDependency
from attncast.errors import DataError
from attncast.io.table_writer import encode_table
from attncast.planning import TotalsSpec
from attncast.report.figures.attended_dates import build_dates_figure, build_dates_table
from attncast.report.figures.base import get_value_title

router = APIRouter(prefix="/runs/{key}")


def _get_run(workspace: WorkspaceDependency, key: str) -> Run:
    return workspace.runs.get_item(key)


RunDependency = Annotated[Run, Depends(_get_run)]


def _select_series(run: RunDependency, series: int | None = None) -> int:
    """The index `series`, or that of the first series with a forecast."""
    indices = run.holdout.forecast_input.origins.series
    if series is not None and series not in indices:
        raise HTTPException(404)
    return int(indices[0]) if series is None else series


SeriesDependency = Annotated[int, Depends(_select_series)]


@router.get("")
def show_run(
    workspace: WorkspaceDependency,
    run: RunDependency,
    key: str,
    series: int | None = None,
    scenario: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    options_url = build_url(run.data_path, run.options)
    if run.is_cancelled:
        return RedirectResponse(options_url, 303)
    context: dict[str, Any] = {"run": run, "path": f"/runs/{key}", "options_url": options_url}
    if not run.job.done():
        return render_page("progress.html", **context)
    if error := run.job.exception():
        return render_page("failure.html", error=str(error) if isinstance(error, DataError) else repr(error), **context)
    if (translated_key := workspace.translate_run(run)) != key:
        return RedirectResponse(build_url(f"/runs/{translated_key}", {"series": series}), 303)
    if scenario is not None and scenario >= len(run.scenarios):
        raise HTTPException(404)
    edited = None if scenario is None else run.scenarios[scenario]
    series_index = edited.series_index if edited else _select_series(run, series)
    return render_page("result.html", **context, **results.build_result_context(run, series_index, edited))


@router.get("/progress")
def get_progress(run: RunDependency) -> Any:
    return {"fraction": run.progress, "done": run.job.done()}


@router.post("/cancel")
def cancel_run(run: RunDependency) -> Any:
    run.cancel()
    return {"location": build_url(run.data_path, run.options)}


@router.post("/scenarios")
def add_scenario(run: RunDependency, key: str, series_index: SeriesDependency, form: FormDependency) -> Any:
    return {"location": f"/runs/{key}?scenario={run.add_scenario(series_index, form.getlist('cell'))}#chart"}


@router.get("/totals")
def show_totals(
    run: RunDependency,
    series_index: SeriesDependency,
    period: str = "",
    statistic: str = "sum",
    group_by: str | None = None,
) -> Response:
    spec = TotalsSpec.from_arguments(period or None, statistic, group_by)
    return render_page("totals.html", **results.build_totals_context(run, series_index, spec))


@router.get("/attention")
def show_attention(run: RunDependency, series_index: SeriesDependency, step: int = 1) -> Response:
    explanation, holdout = run.explain_series(series_index), run.holdout
    figure, value_title = None, get_value_title(holdout.dataset)
    if explanation.attends_to_dates:
        figure = build_dates_figure(explanation, holdout.forecast, value_title, series_index, step)
    table = figure and build_dates_table(explanation, series_index)
    return render_page("attention.html", figure=figure, table=table, summary=explanation.summary)


@router.get("/diagnoses")
def show_diagnoses(run: RunDependency) -> Response:
    return render_page("diagnoses.html", record=run.build_report().record)


@router.get("/files/{name}")
def download_file(run: RunDependency, name: str) -> Response:
    content: bytes | str
    if name == "forecast.xlsx":
        content = run.encode_workbook()
    elif name == "report.html":
        content = run.build_report().html()
    elif name == "model.safetensors":
        with run.lock:
            content = run.forecaster.to_bytes()
    elif name == FUTURE_FILE_NAME and run.future_table is not None:
        content = encode_table(run.future_table, Path(name))
    else:
        raise HTTPException(404)
    return build_download(name, content)
