"""Which existing files an output may replace.

Each write records the SHA-256 checksums of its files in a hidden file beside them, and an editable file is
discarded only if it still has a recorded checksum.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from attncast.errors import DataError

# A table with CRLF line endings was saved by a spreadsheet.
SIGNATURES = {
    "model": rb'\A(?s:.{8})\{"__metadata__":\{"attncast',
    "graph": rb"\x0a\x08attncast\x12",
    "page": rb'img-src data:">\s*<link rel="icon" href="data:,">',
    "record": rb'\A\{\s*"(verdict": ".*",\s*"scores"|fingerprint": "[0-9a-f]{32}"|models": \{\s*".*\.safetensors")',
    "table": rb"\A(?!.*\r\n).*(forecast-(lo-\d|mean)|\bforecast,0\.\d|\bds,cutoff,y\b|\bmape,smape\b)",
}
BINARY_KINDS = ("model", "graph")  # no editor opens them, and they are deployed alone, so they get no checksum
SAMPLE_BYTES = 65_536  # at each end of a file
CHECKSUM_FILE_NAME = ".{}.sha256"


def identify_content(content: bytes) -> str | None:
    """The key of the signature that `content` has, if any."""
    sample = content[:SAMPLE_BYTES] + content[-SAMPLE_BYTES:]
    return next((kind for kind, signature in SIGNATURES.items() if re.search(signature, sample)), None)


def validate_ownership(contents: Mapping[Path, bytes | None]) -> list[Path]:
    """Refuse to replace a user's file, a modified output, or an output of another kind.

    Args:
        contents: The resolved paths of one write, each with its new content, or None before that is known.

    Returns:
        The files that need a backup: earlier outputs with no checksum, such as copies or those of version 0.1.
    """
    old_kinds = {path: _identify_file(path) for path in contents if path.is_file() and path.stat().st_size}
    for path, kind in old_kinds.items():
        new_kind = kind if (content := contents[path]) is None else identify_content(content)
        if kind and new_kind != kind and (new_kind or kind != "table"):  # a table may lack the signed columns
            raise DataError(t"{path} holds another kind of result, which would be lost. Choose another --out.")
    if not (paths := [path for path, kind in old_kinds.items() if kind not in BINARY_KINDS]):
        return []
    # Two commands may share a directory and a file name, so the checksums of either count.
    checksum_paths = next(iter(contents)).parent.glob(CHECKSUM_FILE_NAME.format("*"))
    recorded = {item for checksum_path in checksum_paths for item in _read_checksums(checksum_path).items()}
    recorded_paths = {path for path, _ in recorded}
    for path in paths:
        if path in recorded_paths and (path, _compute_checksum(path.read_bytes())) not in recorded:
            raise DataError(t"{path} was modified after attncast wrote it. Move it, or choose another --out.")
    unverified = [path for path in paths if path not in recorded_paths]
    if unverified and not any(map(old_kinds.get, unverified)):  # a figure has no signature, but its run's table has
        path = unverified[0]
        raise DataError(t"{path} exists, and attncast did not write it. Move it, or choose another --out.")
    return unverified


def build_checksum_file(contents: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The file that records `contents`, in the format of `sha256sum`; none if they are all binary."""
    checksums = {
        path: _compute_checksum(content)
        for path, content in contents.items()
        if identify_content(content) not in BINARY_KINDS
    }
    if not checksums:
        return {}
    first_path = next(iter(contents))
    checksum_path = first_path.with_name(CHECKSUM_FILE_NAME.format(first_path.name))
    earlier = {path: checksum for path, checksum in _read_checksums(checksum_path).items() if path.exists()}
    lines = (
        f"{checksum}  {path.relative_to(first_path.parent, walk_up=True).as_posix()}\n"
        for path, checksum in (earlier | checksums).items()
    )
    return {checksum_path: os.fsencode("".join(lines))}


def _identify_file(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(SAMPLE_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - SAMPLE_BYTES, len(head)))
        return identify_content(head + file.read())


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_checksums(checksum_path: Path) -> dict[Path, str]:
    text = os.fsdecode(checksum_path.read_bytes()) if os.access(checksum_path, os.R_OK) else ""
    entries = re.findall(r"(?m)^([0-9a-f]{64})  ([^\r\n]+)", text)
    return {Path(os.path.normpath(checksum_path.parent / name)): checksum for checksum, name in entries}
