import shlex

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from samples import get_forecast_values, make_frame, make_wave

import attncast
from attncast.cli import main

TIMEOUT = 120_000  # milliseconds
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=TIMEOUT)


@pytest.fixture
def open_tab(browser, url):
    """Opens tabs that share cookies. Fails on any console message, dialog, or request to another host."""
    context = browser.new_context(locale="en-US", permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(TIMEOUT)
    errors = []
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))

    def open_start_page(width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(url)
        return page

    yield open_start_page
    context.close()
    assert errors == []


def upload_file(page, path):
    with page.expect_navigation():
        page.set_input_files("[type=file]", path)


def click_and_load(page, role, name):
    with page.expect_navigation():
        page.get_by_role(role, name=name).click()


def wait_for_result(page):
    page.locator("#chart .role-axis").first.wait_for(state="attached")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert "".join(page.locator(".alert").all_text_contents()) == ""


def download_file(page, name, directory):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def read_first_number(page, selector):
    return float(page.locator(f"{selector} td").first.text_content().replace(",", ""))


def test_clean_file_gives_the_numbers_of_its_command(open_tab, tmp_path, monkeypatch):
    make_frame(make_wave(120)).rename(columns={"y": "net sales"}).to_csv(path := tmp_path / "a shop.csv", index=False)
    page = open_tab()
    upload_file(page, path)
    expect(page.locator(".facts")).to_contain_text("120 rows")
    page.get_by_role("spinbutton").fill("2")
    page.get_by_label("Unit", exact=True).select_option(label="weeks")
    page.get_by_label("Public holidays").select_option(label="China")
    page.get_by_role("spinbutton").press("Enter")
    wait_for_result(page)
    assert page.locator("#attention .chart svg").is_visible()

    page.locator("#chart svg").hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Actual")
    axis = page.locator("#chart .role-axis-label").first
    ticks = axis.text_content()
    page.mouse.wheel(0, -500)
    expect(axis).not_to_have_text(ticks)
    page.get_by_role("button", name="Reset").click()
    expect(axis).to_have_text(ticks)
    page.get_by_role("button", name="Zoom in").press("Enter")
    expect(axis).not_to_have_text(ticks)

    verdict = page.locator(".verdict").inner_text()
    page.reload()
    wait_for_result(page)
    assert verdict in download_file(page, "Report", tmp_path).read_text("utf-8")
    workbook = pd.read_excel(download_file(page, "Workbook", tmp_path), engine="openpyxl")
    model = attncast.load(download_file(page, "Model", tmp_path))
    assert (len(workbook), model.settings.holidays) == (14, "CN")
    assert read_first_number(page, "#totals") == pytest.approx(workbook["forecast"].sum(), rel=0.01)

    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(page.evaluate("navigator.clipboard.readText()"))[1:]) == 0
    expected = get_forecast_values(pd.read_csv("run/forecast.csv"))
    np.testing.assert_allclose(get_forecast_values(workbook), expected, rtol=1e-12)
    np.testing.assert_allclose(get_forecast_values(model.predict()), expected, rtol=1e-6)


def test_ambiguous_file_is_settled_by_keyboard_at_phone_width(open_tab, tmp_path):
    dates = pd.date_range("2020-01-01", periods=12, freq="MS").strftime("%d/%m/%Y")
    frame = pd.DataFrame({"when": dates, "north": make_wave(12, level=500), MARKUP: make_wave(12, level=50)})
    frame.to_csv(path := tmp_path / "regions.csv", index=False)
    page = open_tab(width=360)
    upload_file(page, path)
    for _ in range(2):
        heading = page.locator("h1").inner_text()
        assert heading in ("Which column do you want to forecast?", "Which comes first in these dates?")
        assert "--" not in page.locator("main").inner_text()
        expect(page.locator(".answers a").first).to_be_focused()
        with page.expect_navigation():
            if "column" in heading:
                page.keyboard.press("Tab")
            page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(MARKUP)
    page.locator(".chart svg").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="Make the forecast").press("Enter")
    wait_for_result(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert "--day-first" in page.locator(".command").inner_text()
    workbook = pd.read_excel(download_file(page, "Workbook", tmp_path), engine="openpyxl")
    assert list(workbook["ds"][:2]) == list(pd.to_datetime(["2021-01-01", "2021-02-01"]))
    assert 35 < workbook["forecast"][0] < 65


def test_workbook_of_many_series_is_searchable(open_tab, tmp_path):
    names = [MARKUP, *(f"store {index}" for index in range(2, 13))]
    frames = [make_frame(make_wave(30, level=100 * index), store=name) for index, name in enumerate(names, 1)]
    pd.concat(frames).to_excel(path := tmp_path / "stores.xlsx", index=False)
    page = open_tab()
    upload_file(page, path)
    expect(page.locator(".facts")).to_contain_text("12 series")
    click_and_load(page, "button", "Make the forecast")
    wait_for_result(page)
    expect(page.locator("#chart h2")).to_have_text(MARKUP)
    page.get_by_role("searchbox").fill("STORE 1")
    expect(page.locator(".chips a")).to_have_text(["store 10", "store 11", "store 12"])
    with page.expect_navigation():
        page.get_by_role("searchbox").press("Enter")
    wait_for_result(page)
    assert read_first_number(page, "#numbers") == pytest.approx(1000, abs=15)

    workbook = pd.read_excel(download_file(page, "Workbook", tmp_path), engine="openpyxl")
    assert set(workbook["unique_id"]) == set(names)
    page.get_by_label("All series together").check()
    wait_for_result(page)
    assert read_first_number(page, "#totals") == pytest.approx(workbook["forecast"].sum(), rel=0.01)


def test_refused_file_names_its_cause(open_tab, tmp_path):
    (path := tmp_path / "letters.csv").write_text("name,comment\nann,hello\nbob,world\n")
    page = open_tab()
    upload_file(page, path)
    expect(page.locator("h1")).to_have_text("letters.csv cannot be used")
    expect(page.get_by_role("alert")).to_contain_text("numbers")

    with (path := tmp_path / "large.csv").open("wb") as file:
        file.truncate(101 * 1024**2)
    page.set_input_files("[type=file]", path)
    expect(page.get_by_role("alert")).to_contain_text("over the limit of 100 MB")


def test_pasted_cells_take_future_values_and_a_scenario(open_tab):
    promotion = (np.random.default_rng(0).random(150) < 0.15).astype(int)
    cells = make_frame(make_wave(150) + 40 * promotion, promotion=promotion).to_csv(sep="\t", index=False)
    page = open_tab()
    page.evaluate("text => navigator.clipboard.writeText(text)", cells)
    with page.expect_navigation():
        page.keyboard.press("ControlOrMeta+v")
    page.get_by_role("checkbox", name="promotion").check()
    click_and_load(page, "button", "Make the forecast")
    page.evaluate("navigator.clipboard.writeText('0\\n1\\n0\\n')")
    page.locator("[name=cell]").first.press("ControlOrMeta+v")
    page.get_by_role("button", name="Fill blanks").click()
    click_and_load(page, "button", "Make the forecast")
    wait_for_result(page)

    page.locator("#scenario summary").click()
    assert [cell.input_value() for cell in page.locator("[name=cell]").all()] == list("0100000")
    page.locator("[name=cell]").nth(4).fill("1")
    click_and_load(page, "button", "Compare the forecasts")
    wait_for_result(page)
    assert "With the edited values" in page.locator("#chart svg").text_content()
    before, after = (
        np.array(page.locator(f"#scenario tbody td:nth-child({column})").all_inner_texts(), float) for column in (3, 4)
    )
    np.testing.assert_allclose(after - before, [0, 0, 0, 0, 40, 0, 0], atol=8)
    assert before[1] > 75


def test_cancel_stops_the_fit_and_leaves_other_tabs(open_tab, paused_fit):
    first, second = open_tab(), open_tab()
    click_and_load(first, "button", "Try the example")
    with second.expect_navigation():
        second.evaluate(
            """text => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([text], "other.csv"));
                document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            make_frame(make_wave(40)).to_csv(index=False),
        )
    first.get_by_role("spinbutton").fill("3")
    click_and_load(first, "button", "Make the forecast")
    expect(first.locator(".progress")).to_contain_text("40%")
    click_and_load(first, "button", "Cancel")
    assert paused_fit.wait(TIMEOUT / 1000)
    expect(first.locator(".eyebrow")).to_have_text("example.csv")
    expect(first.get_by_role("spinbutton")).to_have_value("3")
    second.reload()
    expect(second.locator(".eyebrow")).to_have_text("other.csv")
