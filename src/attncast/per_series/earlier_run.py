"""The models that an earlier run left in the directory: which of them must stay, and which may go."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from attncast.data.panel import Panel
from attncast.errors import DataError
from attncast.formatting import format_list
from attncast.per_series.model_directory import load_per_series
from attncast.per_series.series_job import STEM_PATTERN, SeriesJob, is_unchanged, load_updated_panel
from attncast.translation import translate


class EarlierRun:
    """What `jobs` find in `directory`. Raises a DataError if running them would discard an update."""

    def __init__(self, directory: Path, jobs: Mapping[str, SeriesJob], panel: Panel) -> None:
        self.finished = {key: job.get_paths(directory)[0] for key, job in jobs.items() if job.is_finished(directory)}
        try:
            files = load_per_series(directory).files
        except DataError:  # no index
            files = {}
        self.files = {series_id: name for series_id, name in files.items() if (directory / name).exists()}
        paths = {series_id: directory / name for series_id, name in self.files.items()}
        _validate_replacements({key: path for key, path in paths.items() if path != self.finished.get(key)}, panel)

    def select_files(self, ids: Iterable[str]) -> dict[str, str]:
        return {series_id: self.files[series_id] for series_id in ids if series_id in self.files}

    def describe_retained_models(self, skipped_ids: Iterable[str]) -> Iterator[str]:
        if names := format_list(self.select_files(skipped_ids)):
            yield translate(t"The earlier models of the skipped series {names} are kept.")
        if names := format_list(series_id for series_id, path in self.finished.items() if not is_unchanged(path)):
            yield translate(
                t"The updated models of {names} are kept. This forecast lacks their updates; predict has them."
            )


def _validate_replacements(paths: Mapping[str, Path], panel: Panel) -> None:
    """Refuse to replace a model at `paths` that an update gave newer rows than its series has in `panel`."""
    assert panel.ids is not None
    stops = dict(zip(panel.ids.astype(str), _get_stop_times(panel), strict=True))
    ids = [
        series_id
        for series_id, path in paths.items()
        if (updated := load_updated_panel(path)) is not None
        and (series_id not in stops or _get_stop_times(updated)[0] > stops[series_id])
    ]
    if ids:
        names, path = format_list(ids), paths[ids[0]]
        raise DataError(
            t"This run would discard the updates of {names}, whose models hold newer rows than the data. "
            t"Add those rows to the data, choose another --out, or delete each such model, starting with {path}."
        )


def _get_stop_times(panel: Panel) -> list[int]:
    """The tick of each series' last step, which can be compared between calendars."""
    return panel.calendar.to_grid_ticks(panel.starts + panel.lengths - 1).tolist()


def remove_outdated_files(directory: Path, model_names: Iterable[str]) -> None:
    """Call this once the new index is written. It removes only files that a run wrote."""
    stems = {Path(name).stem for name in model_names}
    for path in directory.iterdir():
        if re.fullmatch(rf"{STEM_PATTERN}\.(safetensors|zip)", path.name) and path.stem not in stems:
            path.unlink()
