"""A chart with its title and caption, and the names that titles use."""

import re
from typing import TYPE_CHECKING, NamedTuple

from attncast.calendar import Calendar
from attncast.data.dataset import Dataset
from attncast.report.charts import CHINESE_FONT, FONT, PRINT_THEME, PRINT_WIDTH, ChartSpec, remove_tooltips
from attncast.translation import translate

if TYPE_CHECKING:
    import altair


class Figure(NamedTuple):
    title: str
    caption: str
    spec: ChartSpec
    wide: bool = False  # whether it takes a whole row of the page

    def to_standalone_spec(self) -> ChartSpec:
        """The chart with its title, a fixed width and no tooltips, for a file or a notebook."""
        spec = self.spec if "concat" in self.spec else remove_tooltips(self.spec) | {"width": PRINT_WIDTH}
        # The image renderer would fall back to any font with the glyphs, even a Japanese one.
        font = CHINESE_FONT if has_chinese(f"{self.title}{spec}") else FONT
        return spec | {"title": self.title, "config": PRINT_THEME | {"font": font}}

    def to_chart(self) -> altair.TopLevelMixin:
        from attncast.report.altair_charts import to_altair_chart

        return to_altair_chart(self.to_standalone_spec())


def has_chinese(text: str) -> bool:
    return re.search("[\u2e80-\u9fff]", text) is not None


def format_plural_unit(calendar: Calendar) -> str:
    """Such as "Hours", for an axis title."""
    return translate(f"{calendar.unit}s").capitalize()


def get_target_name(dataset: Dataset) -> str | None:
    """None for a generic `y`, and for a wide table, whose columns have no common name."""
    target = dataset.parsed.target
    return target if isinstance(target, str) and target != "y" else None


def get_value_title(dataset: Dataset) -> str:
    return get_target_name(dataset) or translate("Value")


def add_series_name(figures: dict[str, Figure], dataset: Dataset, series_index: int) -> dict[str, Figure]:
    """In a panel, append the series' id to the titles of figures that show only that series."""
    if (ids := dataset.panel.ids) is None or len(ids) == 1:
        return figures
    return {name: figure._replace(title=f"{figure.title}: {ids[series_index]}") for name, figure in figures.items()}
