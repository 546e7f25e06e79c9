"""Opens a file, a data frame or an array as named columns."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from compression import zstd
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from attncast.config.read_options import ReadOptions
from attncast.errors import AmbiguityError, DataError
from attncast.formatting import format_list
from attncast.io.delimited import decode_text, read_delimited
from attncast.io.fast_csv import read_clean_csv
from attncast.io.frames import is_json, parse_json, read_frame, to_frame
from attncast.io.matlab import parse_matlab
from attncast.io.names import find_column
from attncast.io.table import RawTable
from attncast.io.workbooks import read_workbook

MAX_BYTES = 2 * 1024**3
CHUNK_BYTES = 16 * 1024**2
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ\0": lzma, b"\x28\xb5\x2f\xfd": zstd}
_READ_ERRORS = (OSError, EOFError, ValueError, TypeError, RuntimeError)
_DECOMPRESSION_ERRORS = (zlib.error, zipfile.BadZipFile, lzma.LZMAError, zstd.ZstdError)


def open_source(source: Any, options: ReadOptions) -> RawTable:
    is_path = isinstance(source, str | os.PathLike)
    table = _read_file(source, options) if is_path else read_frame(to_frame(source), options)
    if not table.columns or not len(table.row_numbers):
        raise DataError("The data has no rows.")
    return table


def _read_file(path: str | os.PathLike[str], options: ReadOptions) -> RawTable:
    try:
        return _parse_bytes(_decompress_bytes(_read_bytes(path), options), options)
    except DataError:
        raise
    except _READ_ERRORS + _DECOMPRESSION_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(t"{path} cannot be read: {reason}.") from error


def _parse_bytes(data: bytes, options: ReadOptions) -> RawTable:
    """Select the format by the file's signature, since suffixes are often wrong and standard input has none."""
    if data.startswith(b"PAR1"):
        return read_frame(pd.read_parquet(io.BytesIO(data)), options)
    if data.startswith(b"ARROW1"):
        return read_frame(pd.read_feather(io.BytesIO(data)), options)
    if data.startswith(b"MATLAB "):
        return read_frame(parse_matlab(data, options), options)
    if data.startswith(_ZIP_SIGNATURE):
        _validate_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    if data.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return read_workbook(data, options)
    if table := read_clean_csv(data, options):
        return table
    text = decode_text(data, options.encoding)
    return read_frame(parse_json(text), options) if is_json(text) else read_delimited(text, options)


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    if path == "-":
        return _read_stream(sys.stdin.buffer)
    file = Path(path).expanduser()
    _validate_size(size := file.stat().st_size)
    with file.open("rb") as stream:
        return _read_stream(stream, size + 1)


def _read_stream(stream: Any, expected_size: int = 0) -> bytes:
    """Read `stream` in chunks, since `read(n)` allocates n bytes whatever the stream's length."""
    chunks, byte_count = [], 0
    while chunk := stream.read(max(expected_size - byte_count, CHUNK_BYTES)):
        chunks.append(chunk)
        _validate_size(byte_count := byte_count + len(chunk))
    return b"".join(chunks)


def _decompress_bytes(data: bytes, options: ReadOptions) -> bytes:
    for signature, module in _DECOMPRESSORS.items():
        if data.startswith(signature):
            return _read_stream(module.open(io.BytesIO(data)))
    if not data.startswith(_ZIP_SIGNATURE):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    is_workbook = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"} & set(archive.namelist())
    return data if is_workbook else _read_stream(archive.open(_select_member(archive, options)))


def _select_member(archive: zipfile.ZipFile, options: ReadOptions) -> str:
    """Return the only data file in `archive`, or the one that `options.sheet` names."""
    paths = {member.filename: PurePosixPath(member.filename) for member in archive.infolist() if not member.is_dir()}
    names = [name for name, path in paths.items() if not path.name.startswith(".")]
    names = [n for n in names if not paths[n].name.lower().startswith(("readme", "licen", "metadata"))] or names
    if not names:
        raise DataError("The archive is empty.")
    if len(names) == 1:
        return names[0]
    if options.sheet is None:
        files = format_list(names)
        raise AmbiguityError(t"The archive holds {files}. Choose one with --sheet.", "sheet", names)
    return str(find_column(options.sheet, names, noun="file"))


def _validate_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        limit = MAX_BYTES / 1024**3
        raise DataError(t"The file's uncompressed size is over {limit:g} GiB, the limit. Split or resample it.")
