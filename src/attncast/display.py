"""The notebook interface of results. It imports `report` on call, so results need not depend on that layer."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import altair


class Displayable:
    def plot(self) -> altair.TopLevelMixin:
        """The result's main figure, as an Altair chart that displays inline and has `save`."""
        from attncast.report.notebook import plot_result

        return plot_result(self)

    def _repr_html_(self) -> str:
        from attncast.report.notebook import render_result

        return render_result(self)
