"""Flags generated from the declared settings. They arrive as text, and the settings' own validators check them."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from cyclopts import Group, Parameter, validators
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from attncast.config.read_options import ReadOptions
from attncast.config.reference import GROUP_TITLES, describe_field, format_default, is_list
from attncast.config.settings import SETTING_GROUPS
from attncast.translation import translate

type Command = Callable[..., None]
DataArgument = Annotated[str, Parameter(help="The data file, or - for standard input.", allow_leading_hyphen=True)]
ConfigFlag = Annotated[Path | None, Parameter(help="A TOML file of settings, which flags override.")]
FutureDataFlag = Annotated[str | None, Parameter(help="A table of the known-ahead columns for the steps to forecast.")]
NameListFlag = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]
ArchiveFlag = Annotated[Path | None, Parameter(help="A directory to add the forecast to, for attncast score.")]
PeriodFlag = Annotated[str | None, Parameter(help="Give totals over this period, such as D, W or MS.")]
StatisticFlag = Annotated[
    Literal["sum", "mean", "max", "min"] | None,
    Parameter(help="Give this statistic of each period, or of the whole horizon. Unset: the sum."),
]
GroupByFlag = Annotated[
    NameListFlag, Parameter(help="Give totals over the series of these id or static columns, or of all.")
]
PortFlag = Annotated[
    int, Parameter(help="The port to listen on; 0 takes a free one.", validator=validators.Number(gte=0, lte=65_535))
]
ALL_GROUPS = (ReadOptions, *SETTING_GROUPS)


def add_flags(*groups: type[BaseModel], exclude: Iterable[str] = ()) -> Callable[[Command], Command]:
    """Give a command one flag for each field of `groups`. Its `**options` receives those that were typed."""

    def decorate_command(command: Command) -> Command:
        parameters = [item for item in inspect.signature(command).parameters.values() if item.kind != item.VAR_KEYWORD]
        excluded_names, fields = {*exclude, *(item.name for item in parameters)}, {}
        for order, config_class in enumerate(groups, 1):
            group = Group(GROUP_TITLES[config_class], sort_key=order)
            for name, field in config_class.model_fields.items():
                if name not in excluded_names:
                    fields[name] = field
                    parameters.append(_build_flag(name, field, group))

        def run_command(*arguments: Any, **options: Any) -> None:
            command(*arguments, **{name: _parse_value(value, fields.get(name)) for name, value in options.items()})

        run_command.__name__, run_command.__doc__ = command.__name__, command.__doc__
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {item.name: item.annotation for item in parameters}
        return run_command

    return decorate_command


def get_totals_options(period: str | None, statistic: str | None, group_by: list[str] | None) -> dict[str, Any]:
    """The keywords of `predict_totals` that were typed; empty if no totals were asked for."""
    return {
        name: value for name, value in {"period": period, "statistic": statistic, "group_by": group_by}.items() if value
    }


def _build_flag(name: str, field: FieldInfo, group: Group) -> inspect.Parameter:
    is_switch, help_text = bool in (field.annotation, *get_args(field.annotation)), describe_field(field)
    if default := format_default(field):
        help_text += " " + translate(t"Default: {default}.")
    value_type: Any = bool if is_switch else list[str] if is_list(field) else str
    negative = None if is_switch and field.default is not False else ()
    flag = Parameter(
        help=help_text, group=group, consume_multiple=is_list(field), negative=negative, show_default=False
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type | None, flag]
    )


def _parse_value(value: Any, field: FieldInfo | None) -> Any:
    """A list of numbers may be typed as `24 168`, `24,168` or `70/15/15`."""
    if field is None or not isinstance(value, list):
        return value
    if "str" not in str(field.annotation):
        return [part for word in value for part in word.replace("/", ",").split(",") if part]
    return value[0] if len(value) == 1 and str in get_args(field.annotation) else value
