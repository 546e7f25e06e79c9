"""The `attncast` command. Each command's module imports torch only once it runs."""

import difflib
import io
import sys
from collections.abc import Callable
from contextlib import ExitStack

from cyclopts import (
    App,
    Argument,
    CoercionError,
    CycloptsError,
    MissingArgumentError,
    Token,
    UnknownCommandError,
    UnknownOptionError,
)
from rich.text import Text

from attncast import __version__
from attncast.cli.arguments import detach_paths, expand_home, extract_language
from attncast.cli.help import TranslatedHelp
from attncast.errors import DataError, MissingExtraError
from attncast.formatting import escape_controls
from attncast.translation import translate, use_language

# Each command's summary. Its function is `run_<name>`, in the module of that name.
COMMANDS = {
    "forecast": "Train on a file, test the model against naive forecasts, and forecast.",
    "app": "Forecast in the browser, with no flags to learn.",
    "predict": "Forecast from a saved model and newer history, with no training.",
    "score": "Score archived forecasts against what happened.",
    "inspect": "Show how a file is read, with no training.",
    "backtest": "Evaluate a model from rolling origins.",
    "compare": "Compare models on the same origins.",
    "tune": "Search for better settings, on validation only.",
    "anomalies": "List the rows that the model found surprising.",
    "update": "Bring a saved model up to new rows.",
    "export": "Write a saved model as an ONNX graph.",
    "serve": "Serve a saved model over HTTP.",
}


def build_app() -> App:
    app = App(
        name="attncast",
        help="Forecast a column of numbers with GRU and LSTM attention networks.",
        version=__version__,
        help_format="plaintext",  # rendering Markdown would take a third of the time of --help
        help_formatter=TranslatedHelp(),
        help_epilogue=translate("Every command takes --language en or zh."),
        error_formatter=_format_usage_error,
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"attncast.cli.{name}:run_{name}", name=name, help=summary, sort_key=order)
    return app


def main(arguments: list[str] | None = None, prepare: Callable[[], None] = lambda: None) -> int:
    """Run one command line, and return its exit status. `prepare` is called before a command that imports torch."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with ExitStack() as stack:
        try:
            language, tokens = extract_language(sys.argv[1:] if arguments is None else arguments)
            stack.enter_context(use_language(language))
            app = build_app()
            command, bound, _ = app.parse_args(detach_paths(app, list(map(expand_home, tokens))), exit_on_error=False)
            if command.__module__.startswith("attncast") and tokens[0] != "inspect":  # --help is the parser's command
                prepare()
            command(*bound.args, **bound.kwargs)
        except CycloptsError:  # already printed
            return 2
        except (DataError, MissingExtraError) as error:
            print(f"attncast: {escape_controls(str(error))}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print(translate("attncast: interrupted. Earlier results are unchanged."), file=sys.stderr)
            return 130
    return 0


def _format_usage_error(error: CycloptsError) -> Text:
    return Text(f"attncast: {escape_controls(_describe_usage_error(error))}")


def _describe_usage_error(error: CycloptsError) -> str:
    """The parser's own messages are in English only, and know no other library's names for a setting."""
    from attncast.config.validation import suggest_keyword

    match error:
        case UnknownOptionError(token=token, argument_collection=arguments):
            typed = (token.keyword or token.value).partition("=")[0]
            flags = [name for argument in arguments for name in argument.names]
            setting = f"--{suggest_keyword(typed.lstrip('-').replace('-', '_'))}".replace("_", "-")
            for flag in [setting] if setting in flags else difflib.get_close_matches(typed, flags, 1, 0.75):
                return translate(t"There is no flag named {typed}. Did you mean {flag}?")
            return translate(t"There is no flag named {typed}.")
        case UnknownCommandError(unused_tokens=[typed, *_]):
            names = ", ".join(COMMANDS)
            return translate(t"There is no command named {typed}. Choose from {names}.")
        case MissingArgumentError(argument=Argument(name=name)):
            return translate(t"{name} needs a value.")
        case CoercionError(argument=Argument(name=name), token=Token(value=value)):
            return translate(t"{name} cannot take the value {value!r}. --help lists what it takes.")
    return str(error)
