"""Messages for users are template strings, so that a gettext catalogue can translate them."""

import gettext
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from string.templatelib import Template, convert
from typing import Literal, get_args

Language = Literal["en", "zh"]
DOMAIN = "attncast"
LOCALE_DIRECTORY = Path(__file__).parent / "locale"
PLACEHOLDER_PATTERN = re.compile(r"\{[^{}]+\}")


def select_language(preferences: str) -> str | None:
    """The first supported language in a list such as "fr:zh_CN.UTF-8" or "fr,zh-CN;q=0.9"."""
    languages = re.findall(r"(?:^|[,:])\s*([a-z]+)", preferences.lower())
    return next((language for language in languages if language in get_args(Language)), None)


def _get_locale_name() -> str:
    for variable in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        if name := os.environ.get(variable):
            return name
    if sys.platform == "win32":
        import ctypes
        import locale

        return locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), "")
    return ""


@cache
def _load_catalogue(language: str) -> gettext.NullTranslations:
    return gettext.translation(DOMAIN, LOCALE_DIRECTORY, [language], fallback=True)


catalogue = ContextVar("catalogue", default=_load_catalogue(select_language(_get_locale_name()) or "en"))  # noqa: B039


def translate(message: Template | str) -> str:
    """`message` in the current language. A placeholder's message id is its expression, such as `{row_count}`."""
    if isinstance(message, str):
        return message and catalogue.get().gettext(message)  # the empty id holds the catalogue's header
    fields = {
        f"{{{field.expression}}}": format(convert(field.value, field.conversion), field.format_spec)
        for field in message.interpolations
    }
    message_id = "".join(part if isinstance(part, str) else f"{{{part.expression}}}" for part in message)
    return PLACEHOLDER_PATTERN.sub(lambda match: fields.get(match[0], match[0]), translate(message_id))


def get_language() -> str:
    return catalogue.get().info().get("language", "en").partition("_")[0]


def get_requested_language() -> str | None:
    """The language of the enclosing `use_language`, or None where the locale decides."""
    return None if catalogue.get(None) is None else get_language()


@contextmanager
def use_language(language: str | None) -> Iterator[None]:
    """Translate into `language`, such as "zh", within the block. None keeps the current language."""
    if language is None:
        yield
        return
    with catalogue.set(_load_catalogue(language)):
        yield


def bind_language[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function` in the current language, for another thread or process, which would not inherit it."""
    return partial(_call_in_language, get_language(), function)


def _call_in_language[**P, R](language: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    with use_language(language):
        return function(*args, **kwargs)
