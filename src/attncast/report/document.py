"""What every report shares: its figures as one HTML page, as image files or as Altair charts."""

import html
from abc import ABC, abstractmethod
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from attncast.config.settings import Settings
from attncast.errors import DataError
from attncast.files import write_atomically
from attncast.report.charts import FONT, ChartSpec
from attncast.report.figures.base import Figure
from attncast.runtime import isolate_call
from attncast.translation import catalogue

if TYPE_CHECKING:
    import altair
    import jinja2

IMAGE_FORMATS = ("png", "svg", "pdf")
DOTS_PER_INCH = 300
VEGA_BUNDLE = Path(__file__).with_name("vega.js")

type Sections = dict[str, dict[str, Figure]]


class Table(NamedTuple):
    """Formatted cells. The first column labels the rows."""

    headers: list[str]
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()  # (row, column) indices


class Document(ABC):
    """Displays in a notebook. Each part is computed on first use, and only `save` writes a file."""

    settings: Settings  # for the language

    @abstractmethod
    def html(self) -> str:
        """The whole report as one page that needs no network."""

    @cached_property
    def figures(self) -> dict[str, altair.TopLevelMixin]:
        """Every figure by name, as an Altair chart."""
        return {name: figure.to_chart() for name, figure in self._figures.items()}

    def plot(self) -> altair.TopLevelMixin:
        """The first figure, as an Altair chart."""
        return next(iter(self._figures.values())).to_chart()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to `path`."""
        write_atomically({Path(path): self.html()})

    def _repr_html_(self) -> str:
        # An iframe isolates the page's styles and script from the notebook's.
        return (
            f'<iframe title="attncast" sandbox="allow-scripts" srcdoc="{html.escape(self.html())}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )

    @abstractmethod
    def _build_sections(self) -> Sections:
        """The figures of each section of the page, by name."""

    @cached_property
    @isolate_call
    def _sections(self) -> Sections:
        return self._build_sections()

    @property
    def _figures(self) -> dict[str, Figure]:
        return {name: figure for figures in self._sections.values() for name, figure in figures.items()}

    def _render_page(self, template: str, **context: Any) -> str:
        specs = {name: figure.spec for name, figure in self._figures.items()}
        return render_template(template, sections=self._sections, specs=specs, vega=load_vega_script(), **context)

    def _render_images(self, format: str) -> dict[str, bytes | str]:
        if format not in IMAGE_FORMATS:
            raise DataError(t"Figures are written as png, svg or pdf, not as {format!r}.")
        figures = self._figures.items()
        return {f"{name}.{format}": render_image(figure.to_standalone_spec(), format) for name, figure in figures}


def build_environment(*packages: str) -> jinja2.Environment:
    """For the report's templates and those of `packages`, in the current language."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "attncast.report")]),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        optimized=False,  # a page is rendered once, so folding its constants would only cost time
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.install_gettext_translations(catalogue.get(), newstyle=True)  # type: ignore[attr-defined]
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["thousands"] = "{:,}".format
    environment.globals |= {"font": FONT, "language": catalogue.get().info().get("language", "en").replace("_", "-")}
    return environment


def render_template(name: str, **context: Any) -> str:
    return build_environment().get_template(name).render(**context)


def load_vega_script() -> str:
    """Bundling takes two seconds, so it is done at install time. Only an uninstalled source tree does it here."""
    if VEGA_BUNDLE.exists():
        return VEGA_BUNDLE.read_text("utf-8")
    import vl_convert

    return vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub lacks the default


def render_image(spec: ChartSpec, format: str) -> bytes | str:
    import vl_convert

    if format == "png":
        return vl_convert.vegalite_to_png(spec, ppi=DOTS_PER_INCH)
    return vl_convert.vegalite_to_svg(spec) if format == "svg" else vl_convert.vegalite_to_pdf(spec)
