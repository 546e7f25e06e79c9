"""Statements, pivot tables and joined exports give the same rows as their clean sources."""

import json

import numpy as np
import pandas as pd
import pytest

from attncast import DataError, read

RANDOM = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", "2024-03-31")
DAILY = pd.Series(RANDOM.normal(200, 30, len(DAYS)).round(1), DAYS)
MONTHLY = pd.Series(RANDOM.normal(5000, 400, 36).round(), pd.date_range("2020", periods=36, freq="MS"))
FISCAL = MONTHLY.shift(3, freq="MS")
HOURLY = pd.Series(RANDOM.normal(6, 1, 120).round(2), pd.date_range("2024-01-08", periods=120, freq="h"))
LINES = pd.DataFrame({"date": DAYS.repeat(6), "item": RANDOM.choice(["tea", "jam", "cake"], 6 * len(DAYS))})
LINES["amount"] = RANDOM.gamma(3, 10, len(LINES)).round(2) + 1
LINE_TOTALS = LINES.groupby("date")["amount"].sum()


def format_rows(*rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


def assert_series_equal(table, *expected):
    assert list(table["ds"]) == [timestamp for series in expected for timestamp in series.index]
    np.testing.assert_allclose(table["y"], np.concatenate(expected))


@pytest.mark.parametrize("seed", range(5))
def test_overlap_of_joined_exports_counts_once(read_text, seed):
    start, stop = 6 * np.sort(np.random.default_rng(seed).choice(len(DAYS), 2, replace=False))
    text = LINES[:stop].to_csv(index=False) + LINES[start:].to_csv(index=False, header=bool(seed % 2))
    assert_series_equal(read_text(text), LINE_TOTALS)


def test_overlap_of_a_panel_keeps_its_series():
    panel = pd.concat({"a": DAILY, "b": 2 * DAILY}, names=["store", "date"]).rename("sales").reset_index()
    exports = [panel[panel["date"] < DAYS[60]], panel[panel["date"] >= DAYS[50]]]
    assert_series_equal(read(pd.concat(exports)), DAILY, 2 * DAILY)


def test_one_repeated_day_counts_once_in_its_month():
    sales = pd.concat([DAILY[:32], DAILY[31:]]).rename("sales")
    assert_series_equal(read(sales, freq="MS"), DAILY.resample("MS").sum())


@pytest.mark.parametrize(
    "quantities",
    [np.tile([48, 49, 50, 51, 52], 2 * len(DAYS)), RANDOM.integers(1, 7, 10 * len(DAYS))],
    ids=["cyclic", "random"],
)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_equal_order_lines_all_count(quantities, is_shuffled):
    lines = pd.Series(quantities, DAYS.repeat(10), name="qty")
    source = lines.sample(frac=1, random_state=0) if is_shuffled else lines
    assert_series_equal(read(source), lines.groupby(level=0).sum())


def test_copies_are_summed_on_request():
    assert_series_equal(read(pd.concat([DAILY, DAILY]), aggregate="sum"), 2 * DAILY)


@pytest.mark.parametrize("template", ["{:%F},Total", "{:%m/%d/%Y} Total,", "{:%F},本日合计"])
def test_daily_subtotals_are_not_summed(read_text, template):
    blocks = [
        lines.to_csv(header=False, index=False) + f"{template.format(day)},{LINE_TOTALS[day]:.2f}\n"
        for day, lines in LINES.groupby("date")
    ]
    assert_series_equal(read_text("date,item,amount\n" + "".join(blocks), encoding="utf-8"), LINE_TOTALS)


def test_payee_called_total_is_no_subtotal():
    assert_series_equal(read(LINES.replace("tea", "TOTAL")), LINE_TOTALS)


def test_date_written_once_fills_its_lines(read_text):
    ledger = LINES.assign(date=LINES["date"].mask(LINES["date"].duplicated()))
    assert_series_equal(read_text(ledger.to_csv(index=False)), LINE_TOTALS)


@pytest.mark.parametrize("is_wide", [False, True])
def test_quarter_totals_among_months_are_skipped(read_text, is_wide):
    cells = [("Period", "Revenue")]
    for start, months in MONTHLY.resample("QS"):
        cells += [*zip(months.index.strftime("%b %Y"), months, strict=True), (f"{start.to_period('Q')}", months.sum())]
    assert_series_equal(read_text(format_rows(*(zip(*cells, strict=True) if is_wide else cells))), MONTHLY)


def test_pivot_table_with_years_above_months(read_text):
    rows = [("Row Labels", "Sum of Sales")]
    for year, months in MONTHLY.groupby(MONTHLY.index.year):
        rows += [(year, months.sum()), *zip(months.index.strftime("%b"), months, strict=True)]
    assert_series_equal(read_text(format_rows(*rows, ("Grand Total", MONTHLY.sum()))), MONTHLY)


def test_section_titles_name_series(read_text):
    north, south = (series.to_csv(index_label="Date", header=["Level"]) for series in (DAILY, DAILY / 2))
    table = read_text(f"North\n{north}\nSouth\n{south}")
    assert list(table["unique_id"].unique()) == ["North", "South"]
    assert_series_equal(table, DAILY, DAILY / 2)


def make_wide_table(series, row_labels, headings):
    return pd.DataFrame(series.to_numpy().reshape(len(row_labels), -1), row_labels, headings)


FISCAL_TABLE = make_wide_table(FISCAL, ["2020/21", "2021/22", "2022/23"], FISCAL.index[:12].strftime("%b"))
MONTH_NAMES = MONTHLY.index[:12].strftime("%B")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (FISCAL_TABLE.rename_axis("Year"), FISCAL),
        (FISCAL_TABLE.T.rename_axis("Month"), FISCAL),
        (make_wide_table(MONTHLY[:24], [2020, 2021], MONTH_NAMES).T.rename_axis("Month"), MONTHLY[:24]),
        (make_wide_table(MONTHLY, [f"Sales {year}" for year in (2020, 2021, 2022)], MONTH_NAMES).T, MONTHLY),
        (make_wide_table(DAILY, DAYS[::7], DAYS[:7].strftime("%a")).rename_axis("Week starting"), DAILY),
        (make_wide_table(DAILY, DAYS[6::7], DAYS[:7].strftime("%A")).rename_axis("Week ending"), DAILY),
        (DAILY.groupby([DAYS.year.rename("Year"), DAYS.month.rename("Month"), DAYS.day]).sum().unstack(), DAILY),
        (make_wide_table(HOURLY, HOURLY.index[::24].date, HOURLY.index[:24].strftime("%H:%M")).T, HOURLY),
    ],
)
def test_cross_tables_are_one_series(read_text, table, expected):
    assert_series_equal(read_text(table.to_csv()), expected)


def test_years_above_month_headings(read_text):
    years = [month.year if month.month == 1 else "" for month in MONTHLY.index]
    rows = [["", *years], ["SKU", *MONTHLY.index.strftime("%b")], [4001, *MONTHLY], [4777, *MONTHLY / 2]]
    table = read_text(format_rows(*rows))
    assert list(table["unique_id"].unique()) == [4001, 4777]
    assert_series_equal(table, MONTHLY, MONTHLY / 2)


def test_merged_heading_names_its_columns(read_text):
    header = [["Date", "North", "", "South", ""], ["", "Units", "Revenue", "Units", "Revenue"]]
    text = format_rows(*header, *([day.date(), 1, 2, 3, value] for day, value in DAILY.items()))
    assert_series_equal(read_text(text, target="South Revenue"), DAILY)


def test_month_in_sheet_name_dates_its_days(tmp_path):
    with pd.ExcelWriter(tmp_path / "sales.xlsx") as writer:
        for start, sales in DAILY.resample("MS"):
            table = pd.DataFrame({"Day": sales.index.day, "Sales": sales.to_numpy()})
            table.to_excel(writer, sheet_name=f"{start:%b %Y}", index=False)
    assert_series_equal(read(tmp_path / "sales.xlsx"), DAILY)


@pytest.mark.parametrize("name", ["kWh", "Energy (Wh)", "Off-peak usage (kWh)", "Verbrauch"])
@pytest.mark.parametrize("hour_format", ["{}", "{:02}:00"])
def test_hours_1_to_24_sum_to_their_date(read_text, name, hour_format):
    rows = ([time.date(), hour_format.format(time.hour + 1), value] for time, value in HOURLY.items())
    assert_series_equal(read_text(format_rows(["Date", "Hour", name], *rows), freq="D"), HOURLY.resample("D").sum())


@pytest.mark.parametrize(("name", "series"), [("Meter (kWh)", HOURLY.cumsum()), ("Day-ahead [EUR/MWh]", HOURLY)])
def test_registers_and_rates_are_not_summed(name, series):
    assert_series_equal(read(series.rename(name), freq="D"), series.resample("D").mean())


def test_closing_balance_of_a_newest_first_statement():
    statement = LINES.assign(balance=LINES["amount"].cumsum())
    expected = statement.groupby("date")["balance"].last()
    assert_series_equal(read(statement[::-1], target="balance", aggregate="last"), expected)


def test_day_with_only_credits_has_no_debit():
    is_debit = (LINES["item"] == "tea") | (LINES.index == 0) | (len(LINES) - 1 == LINES.index)
    statement = LINES.assign(debit=LINES["amount"].where(is_debit))
    assert_series_equal(read(statement, target="debit"), statement.groupby("date")["debit"].sum())


@pytest.mark.parametrize(
    ("positive", "negative", "factor"),
    [
        ("{} Cr", "{} Dr", 1),
        ("{}", "{} CR", 1),
        ("{} Cr", "-{} Cr", 1e7),
        ("{}*", "-{} (p)", 1),
        ('="{}"', '="-{}"', 1),
    ],
)
def test_marks_after_amounts(read_text, positive, negative, factor):
    values = (DAILY - 180).round(1)
    rows = ([day.date(), (positive if value > 0 else negative).format(abs(value))] for day, value in values.items())
    assert_series_equal(read_text(format_rows(["date", "amount"], *rows)), factor * values)


def test_crores_beside_full_amounts(read_text):
    rows = ([day.date(), "1.2 Cr" if day.day % 2 else "9500000"] for day in DAYS)
    assert set(read_text(format_rows(["date", "revenue"], *rows))["y"]) == {12_000_000, 9_500_000}


def test_currency_does_not_hide_a_thousands_point(read_text):
    rows = ([day.date(), "Rp950" if day.day % 2 else "Rp1.020"] for day in DAYS)
    with pytest.raises(DataError, match="--decimal"):
        read_text(format_rows(["date", "price"], *rows))


@pytest.mark.parametrize(("name", "units"), [("currency", ["JPY", "USD"]), ("unit", ["MWh", "kWh"])])
def test_unit_column_must_be_constant_within_a_series(name, units):
    table = pd.DataFrame({"date": DAYS[:60], "amount": DAILY[:60].to_numpy(), name: np.repeat(units, 30)})
    with pytest.raises(DataError, match=f"mixes values in '{units[0]}' and '{units[1]}'"):
        read(table)
    assert_series_equal(read(table, id=name), DAILY[:60])


def test_json_pairs_of_time_and_value(read_text):
    pairs = [[int(time.timestamp()), str(value)] for time, value in HOURLY.items()]
    assert_series_equal(read_text(json.dumps({"result": [{"metric": {"job": "a"}, "values": pairs}]})), HOURLY)


def test_html_is_named_in_the_error(read_text):
    with pytest.raises(DataError, match="HTML"):
        read_text("<html><table><tr><td>2024-01-01</td><td>5</td></tr></table></html>")


def test_series_called_total_keeps_its_first_year(read_text):
    rows = ([year, sex, 5.5] for year in range(2001, 2011) for sex in ("Total", "Women"))
    table = read_text(format_rows(["Year", "Sex", "Rate"], *rows))
    assert table.groupby("unique_id").size().to_dict() == {"Total": 10, "Women": 10}
