from contextlib import contextmanager

import pytest

from attncast.report import ScoreReport

ALL_DRAWN = "[...document.querySelectorAll('.chart')].every(chart => chart.querySelector('.role-axis'))"
# For each figure: whether some mark of its data covers any pixels, and whether a coordinate is undefined.
MARKS = """Object.fromEntries([...document.querySelectorAll('.chart')].map(chart => [chart.id, {
    visible: [...chart.querySelectorAll('.role-mark > *')].some(mark =>
        mark.getAttribute('opacity') !== '0' && mark.getBBox().width + mark.getBBox().height > 0),
    broken: /NaN|undefined/.test(chart.innerHTML),
    width: chart.querySelector('svg').getBoundingClientRect().width,
}]))"""


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens a page offline, far from the data's zone, and fails on any console message, dialog or request."""

    @contextmanager
    def load_page(text, width=1100):
        (path := tmp_path / "report.html").write_text(text, "utf-8")
        page = browser.new_page(viewport={"width": width, "height": 900}, timezone_id="Asia/Kathmandu", offline=True)
        errors, requests = [], []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        try:
            yield page
        finally:
            page.close()
            assert errors == []
        assert requests == [path.as_uri()]

    return load_page


def assert_figures_render(report, open_page):
    with open_page(report.html(), width=375) as page:
        page.wait_for_function(ALL_DRAWN)
        figures = page.evaluate(MARKS)
        assert list(figures) == [f"figure-{name}" for name in report.figures]
        for name, figure in figures.items():
            assert figure["visible"] and not figure["broken"] and 280 < figure["width"] < 375, name
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.locator("img").count() == 0


def test_report_renders_at_phone_width(report, open_page):
    assert_figures_render(report, open_page)


def test_study_renders_at_phone_width(study, open_page):
    assert_figures_render(study, open_page)


def test_score_page_renders_at_phone_width(score_result, open_page):
    assert_figures_render(ScoreReport(score_result), open_page)


def test_page_shows_local_times_and_escapes_names(get_report, open_page, markup_name):
    with open_page(get_report("zoned").html()) as page:
        page.wait_for_function(ALL_DRAWN)
        ticks = {
            tick.text_content(): tick.bounding_box()
            for tick in page.locator("#figure-forecast .role-axis-label text").all()
        }
        midnight = ticks["28 Oct"]
        page.mouse.move(midnight["x"] + midnight["width"] / 2, midnight["y"] - 60)
        actual = get_report("zoned").holdout.dataset.parsed.frame.set_index("ds")["y"]["2023-10-28 00:00"]
        tooltip = page.locator("#vg-tooltip-element").inner_text()
        assert " ".join(tooltip.split()) == f"28 Oct 2023 00:00 Actual {actual:.1f}"
        assert "Europe/Berlin" in page.locator("#figure-forecast").text_content()
        assert markup_name[:12] in page.locator("#figure-covariates").text_content()
        assert page.locator("#figure-forecast svg").bounding_box()["width"] > 900


def test_repr_html_embeds_whole_page(get_report, open_page):
    with open_page("<meta charset=utf-8>" + get_report("untested")._repr_html_()) as page:
        frame = page.frame_locator("iframe")
        frame.locator("#figure-distribution .role-axis").first.wait_for(state="attached")
        assert "Not tested" in frame.locator(".verdict").first.inner_text()
