"""Splitting keywords, from Python, flags or a TOML file, into settings and read options."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from attncast.config.presets import read_toml
from attncast.config.read_options import ReadOptions
from attncast.config.settings import Settings
from attncast.config.validation import validate_config


def read_config(path: str | PathLike[str] | None) -> dict[str, Any]:
    return read_toml(Path(path).expanduser()) if path else {}


def resolve_options(options: Mapping[str, Any]) -> tuple[Settings, ReadOptions]:
    """`options["config"]` names a TOML file, whose keys the other options override."""
    values = dict(options)
    values = read_config(values.pop("config", None)) | values
    read_values = {name: values.pop(name) for name in ReadOptions.model_fields if name in values}
    return validate_config(Settings, values), validate_config(ReadOptions, read_values)
