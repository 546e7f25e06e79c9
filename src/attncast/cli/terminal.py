"""Terminal output. Text from the user's file is never interpreted as markup or as control codes."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text

from attncast.formatting import escape_controls, format_number


def print_lines(*lines: str, style: str = "", stderr: bool = False) -> None:
    """`stderr=True` keeps standard output free for a table."""
    console = Console(stderr=stderr, soft_wrap=True)
    for line in lines:
        console.print(_escape_text(line, style))


def print_csv(text: str) -> None:
    """A pipe or file gets UTF-8 if the console's encoding lacks a character, so that no id is altered."""
    text = escape_controls(text)
    try:
        text.encode(sys.stdout.encoding or "utf-8")
    except UnicodeEncodeError:
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="", flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, header_style="bold", padding=(0, 0, 0, 2))
    for index, header in enumerate(headers):
        table.add_column(_escape_text(header), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_escape_text(format_number(cell) if isinstance(cell, float | None) else cell) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float], None]]:
    """A progress bar, on a terminal only. Yields a callback that takes the fraction that is done."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(label), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)


def _escape_text(value: object, style: str = "") -> Text:
    return Text(escape_controls(str(value)), style)
