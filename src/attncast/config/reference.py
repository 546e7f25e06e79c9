"""Text generated from the settings: flag help and docstrings."""

from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from attncast.config.read_options import ReadOptions
from attncast.config.settings import SETTING_GROUPS
from attncast.translation import translate

GROUP_TITLES: dict[type[BaseModel], str] = {group: str(group.__doc__) for group in SETTING_GROUPS}
GROUP_TITLES[ReadOptions] = "Reading"
FIELDS = {name: field for group in GROUP_TITLES for name, field in group.model_fields.items()}


def is_list(field: FieldInfo) -> bool:
    return any(get_origin(option) in (tuple, list) for option in (field.annotation, *get_args(field.annotation)))


def describe_field(field: FieldInfo, quote: str = "") -> str:
    """The field's description and its choices."""
    options = (field.annotation, *get_args(field.annotation))
    values = [value for option in options if get_origin(option) is Literal for value in get_args(option)]
    choices = ", ".join(f"{quote}{value}{quote}" if value.strip(".,") else repr(value) for value in values)
    return translate(str(field.description)) + (" " + translate(t"One of {choices}.") if choices else "")


def format_default(field: FieldInfo) -> str:
    values = field.default if isinstance(field.default, tuple) else [field.default]
    return " ".join(str(value).lower() for value in values if value is not None)


def render_docstring_arguments() -> str:
    """One `Args:` entry for each setting and read option."""
    return "".join(f"{name}: {describe_field(field)} Default: {field.default!r}.\n" for name, field in FIELDS.items())
