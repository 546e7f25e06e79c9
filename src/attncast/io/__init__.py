"""Reads a file or a data frame into a tidy table."""

from attncast.io.names import find_column
from attncast.io.parsed_table import ParsedTable
from attncast.io.reader import align_table, read, read_future_table, read_source_rows, read_table

__all__ = ["ParsedTable", "align_table", "find_column", "read", "read_future_table", "read_source_rows", "read_table"]
