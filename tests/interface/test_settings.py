import datetime

import pandas as pd
import polars as pl
import pytest

from attncast import DataError
from attncast.config.options import resolve_options


def resolve_settings(**options):
    return resolve_options(options)[0]


def test_split_of_two_takes_validation_from_training_part():
    settings = resolve_settings(split=(80, 20))
    assert (settings.test_fraction, settings.validation_fraction) == (0.2, 15 / 85)


@pytest.mark.parametrize("build_table", [pd.DataFrame, pl.DataFrame, dict])
def test_events_table_becomes_columns_of_text(build_table):
    table = build_table({"name": ["sale", "closed"], "end": [datetime.date(2024, 1, 2), None]})
    assert resolve_settings(events=table).events == {"name": ["sale", "closed"], "end": ["2024-01-02", None]}


def test_excluded_periods_are_one_pair_or_a_list_of_pairs():
    assert resolve_settings(exclude=(3, 9)).exclude == ("3", "9")
    assert resolve_settings(exclude=[("2020-03", "2020-06"), (3, 9)]).exclude == ("2020-03", "2020-06", "3", "9")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"window": list(range(1, 35))}, "window=.*at most 32"),
        ({"season": list(range(2, 36))}, "season=.*at most 32"),
        ({"hidden": 2048, "layers": 8}, r"hidden=\[2048\] with layers=8"),
        ({"hidden": [2048, 2048], "bidirectional": True}, "too large a network"),
        ({"floor": 5, "cap": 5}, "floor=5.0 must be below cap=5.0"),
        ({"exclude": "2020-03"}, "a start and an end"),
        ({"split": (0, 20)}, "split takes"),
        ({"events": 3}, "events=3"),
    ],
)
def test_impossible_settings_are_refused(options, expected):
    with pytest.raises(DataError, match=expected):
        resolve_settings(**options)
