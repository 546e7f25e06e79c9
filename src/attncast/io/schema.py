"""What the rows of a table mean. It is inferred once, and saved with the model so that newer rows are read alike."""

from collections.abc import Collection, Iterable
from typing import Self

import pandas as pd
from pydantic import BaseModel

from attncast.calendar import Calendar
from attncast.config.read_options import Aggregate
from attncast.translation import translate

ID_SEPARATOR = "/"
STOCK_OUT = "__stock_out__"  # a tidy column: 1 where y was removed because the item was not available
MAX_SAVED_CELLS = 1_000_000  # in `last_steps`, which the model file's header holds


class LastStep(BaseModel, frozen=True):
    """The source rows in a series' last step. Newer rows may still belong to that step."""

    start: int  # the first tick that the source covered
    end: int  # the last one
    ticks: list[int]  # in UTC, if the calendar has a zone
    columns: dict[str, list[float | bool | str | None]]


class TableSchema(BaseModel, frozen=True):
    """The defaults describe a model file of format 1, which stored none of this."""

    target: str | None = None
    units: dict[str, str] = {}  # by tidy column name: the currency or suffix of its cells, such as "$" or "%"
    missing_codes: dict[str, list[float]] = {}  # by tidy column name: codes that never stood for a real value
    id_columns: dict[str, bool] = {}  # the source columns of unique_id, and whether each holds integers
    id_parts: dict[str, list[str]] = {}  # of the ids whose parts contain ID_SEPARATOR
    static_labels: dict[str, dict[str, str]] = {}  # by static column and id: the label as it was written

    is_additive: bool = False  # an amount, such as sales, and not a reading, such as temperature
    aggregate: Aggregate | None = "mean"  # None if the source has one row per step, as a rule
    absent_is_zero: bool = False
    blank_is_zero: bool = False
    estimates_blanks: bool = False  # in a sum, a blank source row counts as the mean of the others in its step
    is_event_log: bool = False  # rows exist only where something happened, so all series span the whole table

    source_calendar: Calendar | None = None  # of the source rows, if several make one step
    row_margins: tuple[int, int] | None = None  # in a source step: the latest first row and the earliest last row
    rows_per_step: float = 1.0
    rows_per_timestamp: float = 1.0
    has_fixed_row_count: bool = False  # per timestamp, as with one row per item and day
    max_gap: int = 0  # ticks between saved and newer rows; a longer gap is missing data, not a run of zeros
    last_steps: dict[str, LastStep] = {}  # by id, or "" for a table with no id

    @property
    def unit(self) -> str:
        return self.units.get("y", "")

    @property
    def needs_whole_steps(self) -> bool:
        """Whether part of a step gives a biased value. Irregular readings do not show where a step is cut off."""
        if self.aggregate == "mean":
            return self.source_calendar is not None and self.source_calendar.spacing == "regular"
        return self.aggregate not in (None, "last")

    def describe(self) -> str:
        """Whether the target is an amount or a reading, and what follows from that."""
        target, method = self.target or "y", self.aggregate or "mean"
        if method == "count":
            return translate("The rows of each step are counted, and a step with no row is 0.")
        if self.is_additive and self.absent_is_zero:
            return translate(t"{target!r} is an amount: the rows of a step are summed, and a step with no row is 0.")
        if self.is_additive:
            return translate(t"{target!r} is an amount, with one row a step: a step with no row is missing.")
        return translate(t"{target!r} is taken as a reading: the rows of a step are combined by --aggregate {method}.")

    def select_series(self, ids: Iterable[object]) -> Self:
        """A copy without the state of other series."""
        keys = list(map(str, ids))
        fields: dict[str, dict] = {"last_steps": self.last_steps, "id_parts": self.id_parts}
        selected = {name: {key: state[key] for key in keys if key in state} for name, state in fields.items()}
        selected["static_labels"] = {
            name: {key: labels[key] for key in keys if key in labels} for name, labels in self.static_labels.items()
        }
        return self.model_copy(update=selected)

    def select_columns(self, names: Collection[str]) -> Self:
        """A copy whose saved rows hold only y and `names`, so that no unused column ends up in a model file."""
        if sum(len(step.ticks) for step in self.last_steps.values()) * (1 + len(names)) > MAX_SAVED_CELLS:
            return self.model_copy(update={"last_steps": {}})
        kept, last_steps = {"y", STOCK_OUT, *names}, dict(self.last_steps)
        for key, step in self.last_steps.items():
            if not step.columns.keys() <= kept:
                columns = {name: cells for name, cells in step.columns.items() if name in kept}
                last_steps[key] = step.model_copy(update={"columns": columns})
        return self.model_copy(update={"last_steps": last_steps})

    def split_ids(self, unique_ids: Iterable[object]) -> pd.DataFrame:
        """One row per item of `unique_ids`, and one column per name in `id_columns`."""
        codes, labels = pd.factorize(pd.Index(unique_ids).astype(str))
        count = len(self.id_columns)
        parts = [self.id_parts.get(label) or label.split(ID_SEPARATOR, count - 1) for label in labels]
        frame = pd.DataFrame(parts).reindex(columns=range(count)).set_axis(list(self.id_columns), axis=1)
        for name, is_integer in self.id_columns.items():
            if is_integer and frame[name].astype(str).str.fullmatch(r"0|-?[1-9]\d{0,17}").all():
                frame[name] = frame[name].astype("int64")
        return frame.take(codes).reset_index(drop=True)

    def get_labels(self, unique_ids: Iterable[object]) -> pd.DataFrame:
        """The result of `split_ids`, plus one column per static covariate."""
        keys = pd.Series(pd.Index(unique_ids).astype(str))
        return self.split_ids(keys).assign(**{name: keys.map(labels) for name, labels in self.static_labels.items()})
