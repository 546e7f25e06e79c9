import pytest

from attncast.report import ScoreReport


def test_score_page_draws_latest_forecasts_and_errors(score_result, parse_chart_data, markup_name):
    page, table = ScoreReport(score_result).html(), score_result.table
    drawn = parse_chart_data(page)
    latest = table[table["cutoff"] == table.groupby(["unique_id", "ds"])["cutoff"].transform("max")]
    assert list(drawn["forecasts"]["forecast"]) == pytest.approx(list(latest.groupby("ds")["forecast"].sum()))
    errors = (table["y"] - table["forecast"]).abs()
    assert drawn["baselines"]["x"][0] == pytest.approx(errors.mean())
    assert list(drawn["error-by-step"]["forecast"]) == pytest.approx(list(errors.groupby(table["step"]).mean()))
    assert markup_name in set(drawn["error-by-group"]["label"]) and "<img src=x" not in page
    assert score_result.verdict in score_result._repr_html_()
    assert score_result.plot().title == "Forecasts and actual values"
