"""The options that say how a file or table is read."""

from typing import Literal

from attncast.config.settings import ConfigGroup, declare_setting

ColumnSelector = str | int | list[str | int]
Aggregate = Literal["mean", "sum", "count", "max", "min", "last"]


class ReadOptions(ConfigGroup):
    """Each option overrides what the reader infers, or resolves an ambiguity."""

    target: ColumnSelector | None = declare_setting(
        None, "The column to forecast, by name or position from 1. Several become several series."
    )
    time: ColumnSelector | None = declare_setting(
        None, "The column of dates, or the columns that make one up. 'none' counts rows instead."
    )
    id: ColumnSelector | None = declare_setting(None, "The column, or columns, that tell the series apart.")
    sheet: str | int | None = declare_setting(
        None, "The workbook sheet, by name or position from 1, or the variable of a .mat file."
    )
    encoding: str | None = declare_setting(None, "The text encoding, such as utf-8, gbk or big5.")
    separator: str | None = declare_setting(None, "The character between fields, or 'tab' or 'space'.")
    header: int | None = declare_setting(None, "The row that holds the column names; 0 for none.", ge=0)
    decimal: Literal[".", ","] | None = declare_setting(None, "The decimal mark.")
    day_first: bool | None = declare_setting(None, "Whether 01/02/2024 is the first of February.")
    timezone: str | None = declare_setting(None, "The zone of the local clock, such as Europe/Berlin.")
    freq: str | None = declare_setting(None, "Resample to this step: 15min, h, D, B, W, MS, ME, QS, YS, ...")
    aggregate: Aggregate | None = declare_setting(
        None, "How the rows of one step combine. Unset: amounts are summed, and readings averaged."
    )
    available: str | int | None = declare_setting(
        None, "The column that is 1 where the item could be sold, and 0 in a stock-out."
    )
    missing: list[str] | None = declare_setting(None, "More words or numbers that stand for a missing value.")
    keep_codes: bool = declare_setting(False, "Keep far-off values such as -999 as real, not missing.")
