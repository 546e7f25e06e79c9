"""Rewriting a command line as people type it into one that the parser reads as they meant it."""

import re
from pathlib import Path
from typing import get_args

from cyclopts import App

from attncast.errors import DataError
from attncast.translation import Language

PATH_PATTERN = re.compile(
    r"/dev/.+|.+\.(csv|tsv|txt|dat|xls[xmb]?|ods|mat|parquet|feather|arrow|jsonl?|zip|gz|safetensors)", re.IGNORECASE
)


def extract_language(tokens: list[str]) -> tuple[str | None, list[str]]:
    """The value of `--language`, which applies to every command and to its help, and the other tokens."""
    for index, token in enumerate(tokens):
        flag, has_value, language = token.partition("=")
        if flag == "--language":
            language = language if has_value else "".join(tokens[index + 1 : index + 2])
            if language not in get_args(Language):
                choices = ", ".join(get_args(Language))
                raise DataError(t"--language takes one of {choices}, not {language!r}.")
            return language, tokens[:index] + tokens[index + (1 if has_value else 2) :]
    return None, tokens


def expand_home(token: str) -> str:
    """A shell leaves the `~` of `--out=~/run` as it is, and on Windows any other too."""
    return re.sub(r"(?:^|(?<==))~(?=[/\\])", lambda match: str(Path.home()), token, count=1)


def detach_paths(app: App, tokens: list[str]) -> list[str]:
    """Move a list flag to the end if it would consume a path after its values, as in `--target sales file.csv`."""
    positional_count = 2 if tokens[:1] in (["predict"], ["update"], ["score"]) else 1
    lacks_positional = any(token.startswith("--") for token in tokens[: 1 + positional_count])
    start = 0  # of the latest flag
    for index, token in enumerate(tokens):
        if token == "--":
            break
        if token.startswith("--"):
            start = index
        elif start and (index > start + 1 or "=" in tokens[start]) and _is_path(token, lacks_positional):
            if tokens[start].partition("=")[0] in _get_list_flags(app, tokens[0]):
                return detach_paths(app, tokens[:start] + tokens[index:]) + tokens[start:index]
            start = 0
    return tokens


def _is_path(token: str, lacks_positional: bool) -> bool:
    """After `forecast data.csv`, a column may share its name with a file or directory such as `run`."""
    return bool(PATH_PATTERN.fullmatch(token)) or (lacks_positional and (token == "-" or Path(token).exists()))


def _get_list_flags(app: App, command: str) -> set[str]:
    arguments = app[command].assemble_argument_collection() if command in app else ()
    return {name for argument in arguments if argument.parameter.consume_multiple for name in argument.names}
