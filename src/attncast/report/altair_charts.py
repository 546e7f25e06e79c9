"""Altair charts that need no network, and save at print quality. Importing Altair is slow, so import this late."""

import copy
from typing import Any

import altair

from attncast.report.charts import ChartSpec
from attncast.report.document import DOTS_PER_INCH, render_image


class _OfflineChart(altair.TopLevelMixin):
    def save(self, fp: Any, format: Any = None, **options: Any) -> None:  # type: ignore[override]
        """Write the chart to `fp` as PNG, SVG, PDF or HTML, by its suffix. `options` are Altair's."""
        is_html = (format or str(fp)).endswith("html")
        super().save(fp, format, **({"inline": True} if is_html else {"ppi": DOTS_PER_INCH}) | options)

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> dict[str, Any]:
        # Altair's default renderer loads its script from a CDN.
        return {"image/svg+xml": render_image(self.to_dict(validate=False), "svg")}


class Chart(_OfflineChart, altair.LayerChart):
    pass


class ChartGrid(_OfflineChart, altair.ConcatChart):
    pass


def to_altair_chart(spec: ChartSpec) -> Chart | ChartGrid:
    """Altair's own `from_dict` would take most of a second for each figure."""
    spec = copy.deepcopy(spec)
    if "concat" in spec:
        return ChartGrid(concat=[to_altair_chart(cell) for cell in spec.pop("concat")], **spec)
    layers = [
        altair.Chart(**layer | {"encoding": altair.FacetedEncoding(**layer["encoding"])}) for layer in spec.pop("layer")
    ]
    return Chart(layer=layers, **spec)
