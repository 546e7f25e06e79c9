"""Writing a command's tables, and reporting what was written."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from attncast.cli.terminal import print_csv, print_lines
from attncast.files import validate_output_paths, write_atomically
from attncast.translation import translate

if TYPE_CHECKING:
    import pandas as pd


def validate_table_path(out: Path | None, inputs: Iterable[object]) -> None:
    """Check, before any work, that `write_or_print` can write to `out`."""
    from attncast.io.table_writer import validate_table_suffix

    validate_output_paths([out], inputs)
    if out:
        validate_table_suffix(out)


def print_written_files(out: Path, file_names: Collection[str], optional_names: Iterable[str] = ()) -> None:
    """List `file_names`, and any `optional_names` that an earlier run left in `out`."""
    names = ", ".join(file_names)
    print_lines("", translate(t"Wrote {names} to {out}"))
    if stale_names := ", ".join(name for name in optional_names if name not in file_names and (out / name).exists()):
        print_lines(translate(t"Left as it was, from an earlier run: {stale_names}."))


def write_file(out: Path, content: bytes) -> None:
    write_atomically({out: content})
    print_lines(translate(t"Wrote {out}"), stderr=True)


def write_or_print(out: Path | None, table: pd.DataFrame) -> None:
    from attncast.io.csv_writer import format_csv
    from attncast.io.table_writer import encode_table

    if out:
        write_file(out, encode_table(table, out))
    else:
        print_csv(format_csv(table))
