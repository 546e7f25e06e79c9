"""Help pages in the user's language. The parser reads their English text from docstrings and annotations."""

from typing import Any

from cyclopts.help import DefaultFormatter, HelpPanel, InlineText
from rich.console import Console, ConsoleOptions
from rich.text import Text

from attncast.translation import translate


class TranslatedHelp(DefaultFormatter):
    def __call__(self, console: Console, options: ConsoleOptions, panel: HelpPanel) -> None:
        entries = [entry.copy(description=_translate_description(entry.description)) for entry in panel.entries]
        super().__call__(console, options, panel.copy(title=translate(str(panel.title)), entries=entries))

    def render_description(self, console: Console, options: ConsoleOptions, description: Any) -> None:
        super().render_description(console, options, _translate_description(description))


def _translate_description(description: Any) -> Any:
    if isinstance(description, InlineText) and isinstance(text := description.primary_renderable, Text) and text:
        text.plain = text.plain.replace(text.plain.strip(), translate(text.plain.strip()))
    return description
