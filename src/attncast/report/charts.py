"""Charts as plain Vega-Lite dictionaries, which need no plotting library. User text is only a title or a value."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from attncast.formatting import format_number

type ChartSpec = dict[str, Any]

BLACK, DARK_GREY, GREY, LIGHT_GREY = "#1f2937", "#5b6472", "#9aa3b1", "#e8ebf0"
BLUE, ORANGE, GREEN = "#2b74e4", "#d9730d", "#1a9580"
SECONDARY_COLORS = (GREY, ORANGE, GREEN, "#9256c9", "#c2456e")
PRINT_WIDTH = 720
CELL_MARGIN = 84  # in a grid: a cell's axis, and the space to the next cell
MAX_MARKED_POINTS = 30  # a line with more points gets no markers
CHINESE_FONT = "PingFang SC, Microsoft YaHei, Noto Sans CJK SC, Source Han Sans SC, WenQuanYi Zen Hei, sans-serif"
FONT = f"Helvetica Neue, Arial, Liberation Sans, {CHINESE_FONT}"
_LABELS = {"labelColor": DARK_GREY, "labelFontSize": 12, "titleColor": DARK_GREY, "titleFontSize": 12}
THEME: ChartSpec = {
    "font": FONT,
    "aria": False,
    "padding": 12,
    "view": {"stroke": None},
    "title": {"anchor": "start", "color": BLACK, "fontSize": 16, "offset": 12, "limit": PRINT_WIDTH},
    "axis": _LABELS | {"titleFontWeight": "normal", "titlePadding": 8, "gridColor": LIGHT_GREY, "tickCount": 5},
    "axisX": {"grid": False, "domainColor": GREY, "tickColor": GREY, "labelSeparation": 10, "labelOverlap": True},
    "axisY": {"domain": False, "ticks": False, "labelPadding": 6, "titleLimit": 180},
    "legend": _LABELS | {"orient": "top", "offset": 10, "columnPadding": 14, "labelLimit": 260},
    "line": {"strokeWidth": 1.6, "strokeJoin": "round", "strokeCap": "round"},
}
_PRINT_LABELS = {"labelFontSize": 14, "titleFontSize": 14, "labelColor": BLACK, "titleColor": BLACK}
PRINT_THEME = THEME | {key: THEME[key] | _PRINT_LABELS for key in ("axis", "legend")} | {"text": {"fontSize": 13}}
CATEGORY_AXIS = {"type": "nominal", "sort": None, "title": None, "scale": {"padding": 0.3}, "axis": {"labelLimit": 200}}


def build_chart(
    data: pd.DataFrame,
    layers: Sequence[ChartSpec],
    x_axis: ChartSpec,
    y_axis: ChartSpec,
    colors: Mapping[str, str] | None = None,
    height: int = 220,
    shapes: Mapping[str, str] | None = None,
) -> ChartSpec:
    """Layers over shared axes. `colors` and `shapes` map each layer's name to its style, in legend order."""
    shared = {"x": x_axis, "y": y_axis}
    if colors:
        # A legend doesn't wrap by itself, and a long one would squeeze the plot. Print has larger text.
        entry_width = 30 + 6.2 * min(max(len(name.encode()) for name in colors), 34)
        columns = {"expr": f"max(floor((containerSize()[0] - 40 || {0.85 * PRINT_WIDTH}) / {entry_width}), 1)"}
        legend: ChartSpec = {"title": None, "symbolOpacity": 1, "columns": columns}
        if not shapes:
            filled = any(layer["mark"]["type"] in ("area", "circle", "rect") for layer in layers)
            legend["symbolType"] = "circle" if filled else "stroke"
        for channel, styles in {"color": colors, "shape": shapes or {}}.items():
            scale = {"domain": list(styles), "range": list(styles.values())}
            shared[channel] = {"type": "nominal", "scale": scale, "legend": legend}
    layers = [layer | {"encoding": _merge_encodings(layer["encoding"], shared)} for layer in layers]
    return {"config": THEME, "height": height, "data": encode_data(data), "layer": layers}


def build_grid(cells: Mapping[str, ChartSpec], columns: int = 3) -> ChartSpec:
    """Small multiples, each under its title, with one legend."""
    columns = min(columns, len(cells))
    width = (PRINT_WIDTH + CELL_MARGIN) // columns - CELL_MARGIN
    style = {"fontSize": 13, "fontWeight": "normal", "offset": 6, "frame": "group", "limit": width}
    concat = [
        {key: value for key, value in remove_tooltips(spec).items() if key != "config"}
        | {"title": style | {"text": title}, "width": width}
        for title, spec in cells.items()
    ]
    return {"config": THEME, "columns": columns, "concat": concat}


def remove_tooltips(spec: ChartSpec) -> ChartSpec:
    return spec | {"layer": [layer for layer in spec["layer"] if "params" not in layer]}


def _merge_encodings(encoding: ChartSpec, shared: ChartSpec) -> ChartSpec:
    return encoding | {name: shared[name] | encoding[name] for name in shared if "field" in encoding.get(name, ())}


def encode_data(data: pd.DataFrame) -> ChartSpec:
    names, columns = data.columns.tolist(), [column.tolist() for _, column in data.items()]
    rows = zip(*([None if value != value else value for value in column] for column in columns), strict=True)
    return {"values": [dict(zip(names, row, strict=True)) for row in rows]}


def build_layer(
    mark: str, name: str | None = None, style: ChartSpec | None = None, **channels: str | ChartSpec
) -> ChartSpec:
    """One type of mark. Each channel takes a field name or a full definition."""
    encoding = {key: {"field": value} if isinstance(value, str) else value for key, value in channels.items()}
    spec = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    if name is None:
        return spec
    encoding["color"] = {"field": "name"}
    return spec | {"transform": [{"calculate": json.dumps(name), "as": "name"}]}


def draw_line(field: str, name: str | None = None, **style: Any) -> ChartSpec:
    return build_layer("line", name, style, x="x", y=field)


def draw_points(field: str, name: str | None = None, **style: Any) -> ChartSpec:
    return build_layer("circle", name, {"opacity": 1, "size": 26} | style, x="x", y=field)


def draw_curves(names: Mapping[str, str], point_count: int) -> list[ChartSpec]:
    """A named line for each field in `names`, with markers if it has few points."""
    marks = (draw_line, draw_points) if point_count <= MAX_MARKED_POINTS else (draw_line,)
    return [draw(field, name) for field, name in names.items() for draw in marks]


def draw_stems(point_count: int) -> ChartSpec:
    """Bars from zero, whose width follows the chart's."""
    width = {"expr": f"clamp(0.7 * width / {point_count}, 1, 30)"}
    return build_layer("rule", style={"color": BLUE, "strokeWidth": width}, x="x", y="y", y2={"datum": 0})


def draw_zero_line(channel: str) -> ChartSpec:
    encoding = {channel: {"datum": 0, "type": "quantitative"}}
    return {"mark": {"type": "rule", "color": DARK_GREY}, "encoding": encoding, "data": {"values": [{}]}}


def draw_tooltips(points: pd.DataFrame, headings: Sequence[str], titles: Mapping[str, str]) -> ChartSpec:
    """A hover stripe for each point, whose tooltip has its heading and the fields in `titles`."""
    tooltips = [
        {"title": heading} | {title: cell for title, cell in zip(titles.values(), row, strict=True) if cell != "–"}
        for heading, row in zip(headings, format_matrix(points[list(titles)].to_numpy(float)), strict=True)
    ]
    style = {"color": BLACK, "strokeWidth": {"expr": f"1 + width / {len(points)}"}, "tooltip": {"expr": "datum.tip"}}
    opacity = {"condition": {"param": "hover", "empty": False, "value": 0.12}, "value": 0}
    return build_layer("rule", style=style | {"clip": True}, x="x", opacity=opacity) | {
        "data": encode_data(points[["x"]].assign(tip=tooltips)),
        "params": [{"name": "hover", "select": {"type": "point", "on": "pointerover", "clear": "pointerout"}}],
    }


def format_matrix(values: np.ndarray) -> list[list[str]]:
    """With fixed decimals that show three digits of the values' range, which a large level would otherwise hide."""
    extent = np.nanmax(values) - np.nanmin(values) or np.nanmax(np.abs(values)) or 1
    decimals = max(2 - math.floor(math.log10(extent)), 0)
    return [[f"{value:z,.{decimals}f}" if value == value else "–" for value in row] for row in values.tolist()]


def build_tick_count(step_count: float) -> ChartSpec:
    """Fewer ticks on a narrow screen, and never more than `step_count`. In a grid, `width` is 0."""
    return {"expr": f"clamp((width || 280) / 70, 1, {int(np.clip(step_count, 1, 8))})"}


def build_integer_axis(title: str, values: Any) -> ChartSpec:
    axis = {"format": ",d", "tickMinStep": 1, "tickCount": build_tick_count(np.ptp(values))}
    return {"type": "quantitative", "title": title, "axis": axis, "scale": {"nice": False, "zero": False}}


def build_value_axis(title: str, values: Any, zero: bool = False) -> ChartSpec:
    """An axis for `values`, also when they are constant, very large or very small."""
    low, high = (float(reduce(np.ravel(values).astype(float))) for reduce in (np.nanmin, np.nanmax))
    size = max(abs(low), abs(high))
    axis = {"type": "quantitative", "title": title, "scale": {"zero": zero}}
    if size == 0 or (high - low <= 1e-13 * size and not zero):
        return axis | {"scale": {"domain": [low - (size / 10 or 1) * (not zero), high + (size / 10 or 1)]}}
    if size < 1e-4 or (size >= 1e6 and (zero or high - low > size / 100)):
        pattern = ".4~e" if size < 1e-4 or size >= 1e15 else ".4~s"
        label = f"datum.value ? replace(format(datum.value, '{pattern}'), 'G', 'B') : '0'"
        return axis | {"axis": {"labelExpr": label}}
    return axis


def build_histogram(values: np.ndarray, x_title: str, y_title: str) -> ChartSpec:
    """Equal bins. Integers get integer-width bins, so that every bin spans equally many possible values."""
    values = values[~np.isnan(values)]
    low, extent = values.min(), np.ptp(values)
    bin_count = int(np.clip(2 * len(values) ** 0.4, 5, 40))
    width = extent / bin_count or abs(low) / 10 or 1
    if extent < 1000 and (values == values.round()).all():
        width, low = np.ceil((extent + 1) / bin_count), low - 0.5
    counts = np.bincount(np.minimum((values - low) // width, bin_count - 1).astype(int))
    edges = low + width * np.arange(len(counts) + 1)
    x_axis = build_value_axis(x_title, edges)
    if not extent:  # a single bar would fill the plot
        x_axis["scale"] = {"domain": [edges[0] - 4 * width, edges[-1] + 4 * width]}
    style = {"color": BLUE, "stroke": "white", "strokeWidth": 0.8}
    return build_chart(
        pd.DataFrame({"x": edges[:-1], "to": edges[1:], "count": counts}),
        [build_layer("rect", style=style, x="x", x2="to", y="count", y2={"datum": 0})],
        x_axis,
        build_integer_axis(y_title, [0, min(counts.max(), 5)]) | {"scale": {"zero": True}},
    )


def build_bar_chart(
    values: Mapping[str, float], title: str, highlighted: str | None = None, deviations: Any = np.nan
) -> ChartSpec:
    """Labelled horizontal bars in the given order, with any `deviations`. Bars other than `highlighted` are grey."""
    bars = pd.DataFrame({"label": list(values), "x": np.array(list(values.values()), float)})
    bars["color"] = [BLUE if highlighted in (None, label) else "#c3cad5" for label in values]
    bars["text"] = [format_number(value, 3) for value in bars["x"]]
    deviations = np.nan_to_num(np.asarray(deviations, float))
    bars["low"], bars["high"] = bars["x"] - deviations, bars["x"] + deviations
    x_axis = build_value_axis(title, bars["x"], zero=True)
    margin = 1.05 + 0.05 * bars["text"].str.len().max()
    x_axis["scale"] |= {"domainMax": float(margin * bars["high"].max()) or 1, "nice": False}
    fill = {"field": "color", "scale": None}
    layers = [
        build_layer("bar", style={"cornerRadiusEnd": 3, "size": 20}, x="x", y="label", fill=fill),
        build_layer("rule", style={"color": BLACK, "strokeWidth": 1.5}, x="low", x2="high", y="label"),
        build_layer("text", style={"align": "left", "dx": 5, "color": BLACK}, x="high", y="label", text="text"),
    ]
    return build_chart(bars, layers, x_axis, CATEGORY_AXIS, height=max(28 * len(bars), 200) + 20)
