"""The one writer of outputs. It replaces only files that attncast wrote, and a set of them all or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from attncast.errors import DataError
from attncast.ownership import build_checksum_file, identify_content, validate_ownership
from attncast.translation import translate

type AnyPath = str | PathLike[str]

DESCRIPTOR_DIRECTORIES = {Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")}


def validate_output_paths(outputs: Iterable[AnyPath | None], inputs: Iterable[object] = ()) -> None:
    """Check, before any work, that `outputs` can be written and would replace no input and no file of the user's.

    Args:
        outputs: The files that one run writes together.
        inputs: Its inputs; those that are not paths are ignored.
    """
    paths = [path for path in map(_expand_path, filter(None, outputs)) if not _is_stream(path)]
    input_paths = [_expand_path(source) for source in inputs if isinstance(source, str | PathLike)]
    try:
        for path in paths:
            if path.exists() and any(source.exists() and path.samefile(source) for source in input_paths):
                raise DataError(t"Writing {path} would replace an input. Choose another --out.")
            directory = next(filter(Path.exists, path.resolve().parents))
            if path.is_dir() or not directory.is_dir():
                raise DataError(t"Cannot write {path}: a file and a directory have one name. Choose another --out.")
            if not os.access(directory, os.W_OK):
                raise DataError(t"Cannot write {path}: {directory} is read-only. Choose another --out.")
        validate_ownership(dict.fromkeys(path.resolve() for path in paths))
    except OSError as error:
        raise DataError(t"Cannot write {error.filename}: {error.strerror}.") from None


def write_atomically(contents: Mapping[Path, bytes | str], *, check_ownership: bool = True) -> None:
    """Replace all of these files, or none. A pipe or device is written through.

    If a file cannot be replaced, the contents are kept in a new directory, which the DataError names.

    Args:
        contents: Each file's bytes or text.
        check_ownership: False for names that only attncast generates, whose files may be damaged and get no
            checksum.
    """
    encoded = {_expand_path(path): item.encode() if isinstance(item, str) else item for path, item in contents.items()}
    streams = set(filter(_is_stream, encoded))
    files = {path.resolve(): content for path, content in encoded.items() if path not in streams}
    try:
        with ExitStack() as locks:
            # Two runs into one directory exclude each other, and so do a run and an update of its model.
            for index, (path, content) in enumerate(files.items()):
                if index == 0 or identify_content(content) == "model":
                    locks.enter_context(lock_output(path))
            if check_ownership and (unverified := validate_ownership(files)):
                root = _find_root(files)
                _write_copies({path: path.read_bytes() for path in unverified}, root, root, "attncast-replaced-")
            _replace_files(files | build_checksum_file(files) if check_ownership else files)
        for path in streams:
            with path.open("ab") as stream:
                stream.write(encoded[path])
    except (OSError, DataError) as error:
        if isinstance(error, DataError) and len(files) == 1:
            raise
        raise DataError(f"{_describe_failure(error, next(iter(encoded)))} {_rescue_files(encoded)}") from None


@contextmanager
def lock_output(path: AnyPath) -> Iterator[None]:
    """Wait for exclusive use of `path`, for example to load, update and save it. A thread may nest this."""
    from filelock import FileLock  # slow to import

    target = _expand_path(path).resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_path, is_singleton=True)
    try:
        lock.acquire()
    except OSError as error:
        raise DataError(_describe_failure(error, target)) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # a waiting process notices the removal, and locks a new file
                lock_path.unlink()
        lock.release()


def _expand_path(path: AnyPath) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises for a name such as ~draft.csv


def _is_stream(path: Path) -> bool:
    """/dev/stdout counts even where the shell has redirected it to a regular file."""
    return path.exists() and not path.is_dir() and (not path.is_file() or path.parent in DESCRIPTOR_DIRECTORIES)


def _find_root(paths: Collection[Path]) -> Path:
    return min((path.parent for path in paths), key=lambda directory: len(directory.parts))


def _replace_files(contents: Mapping[Path, bytes]) -> None:
    """Write temporary files, then rename them all. Any failure, or Ctrl-C, restores those already replaced."""
    token = uuid.uuid4().hex[:8]
    drafts = {path: path.with_name(f".{path.name}.{token}.part") for path in contents}
    backups = {path: drafts[path].with_suffix(".old") for path in contents if path.exists() and len(contents) > 1}
    replaced = []
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                if path.exists():  # a private file stays private
                    shutil.copymode(path, drafts[path])
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, backup in backups.items():
            backup.touch(0o600)
            shutil.copy2(path, backup)
        for path in contents:
            drafts[path].replace(path)
            replaced.append(path)
    except BaseException:
        for path in replaced if len(contents) > 1 else ():
            if path in backups:
                backups[path].replace(path)
            else:
                path.unlink()
        raise
    finally:
        for temporary_path in filter(Path.exists, (*drafts.values(), *backups.values())):
            temporary_path.unlink()


def _describe_failure(error: Exception, default_path: Path) -> str:
    if not isinstance(error, OSError):
        return str(error)
    path, reason = error.filename2 or error.filename or default_path, error.strerror or error
    return translate(t"Cannot write {path}: {reason}.")


def _rescue_files(contents: Mapping[Path, bytes]) -> str:
    """Keep results that could not be written in place, and return a sentence that says where."""
    root = _find_root(contents)
    for parent in (root, None):  # None is the system's temporary directory
        with suppress(OSError):
            directory = _write_copies(contents, root, parent, "attncast-unsaved-")
            return translate(t"Earlier files are unchanged, and the new results are in {directory}.")
    return translate("Earlier files are unchanged.")


def _write_copies(contents: Mapping[Path, bytes], root: Path, parent: Path | None, prefix: str) -> Path:
    """Write `contents`, by their paths relative to `root`, to a new private directory in `parent`, and return it."""
    directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    for path, content in contents.items():
        copy_path = directory / (path.relative_to(root) if path.is_relative_to(root) else path.name)
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        copy_path.write_bytes(content)
    return directory
