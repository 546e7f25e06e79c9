"""The options that the page can set: as URL parameters, and as the equivalent command line."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from starlette.datastructures import ImmutableMultiDict

from attncast.config.read_options import ReadOptions

SETTING_NAMES = ("horizon", "holidays", "future")  # no setting that names a path: a request may not read a file
FUTURE_FILE_NAME = "future.parquet"  # typed, so that the data file's decimal mark and sheet do not apply to it

type Options = dict[str, str | list[str]]


def parse_options(parameters: ImmutableMultiDict[str, Any]) -> Options:
    """Values stay text, as flags do, and the settings' own validators check them."""
    lists = {name: list(filter(None, parameters.getlist(name))) for name in (*ReadOptions.model_fields, *SETTING_NAMES)}
    return {
        name: values if name == "future" or len(values) > 1 else values[0] for name, values in lists.items() if values
    }


def format_command(file_name: str, options: Mapping[str, str | list[str]], has_future_file: bool) -> str:
    words = ["attncast", "forecast", "./" * file_name.startswith(("-", "~")) + file_name]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if name == "day_first":
            words.append(f"--{flag}" if ReadOptions.model_validate({name: value}).day_first else f"--no-{flag}")
            continue
        for item in [value] if isinstance(value, str) else value:
            words += [f"--{flag}={item}"] if item.startswith("-") else [f"--{flag}", item]
    words += ["--future-data", FUTURE_FILE_NAME] * has_future_file
    return " ".join(map(_quote_word, words))


def _quote_word(word: str) -> str:
    """For a POSIX shell, or on Windows for PowerShell, which also takes typographic quotes as quotes."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return "'" + re.sub("['‘-‛]", r"\g<0>\g<0>", word) + "'" if os.name == "nt" else shlex.quote(word)
