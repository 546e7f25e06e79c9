"""Errors that a user can fix. The command prints their message and exits with status 2."""

import importlib
import sys
from collections.abc import Iterable
from string.templatelib import Template
from types import ModuleType

from attncast.translation import translate


class DataError(ValueError):
    """Data, settings or a model file that cannot be used. The message names the cause and the fix."""

    def __init__(self, message: Template | str) -> None:
        super().__init__(translate(message))


class AmbiguityError(DataError):
    """The data has several valid readings. Passing one of `choices` as the keyword `option` selects one."""

    def __init__(self, message: Template | str, option: str, choices: Iterable[object]) -> None:
        super().__init__(message)
        self.option, self.choices = option, list(choices)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.option, self.choices)


class MissingExtraError(ImportError):
    """A feature needs an optional dependency. The message gives the install command."""


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Import a module that the optional dependency group `extra` provides."""
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        package, command = module_name.partition(".")[0], f'{sys.executable} -m pip install ".[{extra}]"'
        raise MissingExtraError(translate(t"This needs {package}. In the attncast checkout, run: {command}")) from error
