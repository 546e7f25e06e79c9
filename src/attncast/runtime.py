"""The state in which a public call runs, whatever its caller has set."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from attncast.config.settings import Settings
from attncast.translation import use_language


def isolate_call[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with torch's default dtype, device and autograd modes, and in the requested language.

    The language is the keyword `language`, or else that of the `settings` of the object whose method this is.
    """

    @functools.wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> R:
        settings = getattr(args[0], "settings", None) if args else None
        language: Any = kwargs.get("language") or (settings.language if isinstance(settings, Settings) else None)
        with ExitStack() as stack:
            stack.enter_context(use_language(language and str(language)))
            stack.enter_context(torch.inference_mode(False))  # also enables gradients
            if torch.is_autocast_enabled("cpu"):
                stack.enter_context(torch.autocast("cpu", enabled=False))
            if torch.get_default_device().type != "cpu":
                stack.enter_context(torch.device("cpu"))
            if torch.get_default_dtype() != torch.float32:
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float32)
            return function(*args, **kwargs)

    return call_function
