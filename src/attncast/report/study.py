"""The study that `compare` writes: a page, the table in three more formats, and figures for print."""

from attncast.evaluation.comparison import ComparisonResult
from attncast.formatting import format_count
from attncast.report import study_table
from attncast.report.document import Document, Sections
from attncast.report.figures import comparison, overlays
from attncast.report.figures.base import get_target_name
from attncast.runtime import isolate_call
from attncast.translation import translate

STUDY_FILES = ("report.html", "table.tex", "table.md", "table.xlsx")


class Study(Document):
    """The models of a comparison side by side."""

    def __init__(self, result: ComparisonResult) -> None:
        self.result, self.settings = result, result.settings

    @isolate_call
    def html(self) -> str:
        result, name = self.result, get_target_name(self.result.folds.dataset)
        model_count, origin_count = len(result.table), result.backtest.origins.size
        horizon = format_count(result.folds.plan.horizon, result.backtest.panel.calendar.unit)
        return self._render_page(
            "study.html",
            title=translate(t"Model comparison for {name}") if name else translate("Model comparison"),
            subtitle=translate(t"{model_count} models, each forecasting {horizon} from {origin_count:,} test origins."),
            verdict=result.verdict,
            tone="good" if result.table["against_best"].isin(["best", "worse"]).all() else "unknown",
            tiles=[],
            table=study_table.build_table(result),
            caption=study_table.format_caption(result),
            methods=result.methods,
            notes=result.notes,
        )

    @isolate_call
    def files(self, format: str | None = None) -> dict[str, bytes | str]:
        """Contents by relative path: `STUDY_FILES`, and with a `format` (png, svg or pdf) each figure."""
        images = self._render_images(format) if format else {}
        table, caption = study_table.build_table(self.result), study_table.format_caption(self.result)
        contents: tuple[bytes | str, ...] = (
            self.html(),
            study_table.format_latex(table, caption),
            study_table.format_markdown(table, caption),
            study_table.encode_workbook(self.result),
        )
        return dict(zip(STUDY_FILES, contents, strict=True)) | {
            f"figures/{name}": data for name, data in images.items()
        }

    def __repr__(self) -> str:
        return f"<Study: {self.result.verdict}>"

    def _build_sections(self) -> Sections:
        result, styles = self.result, overlays.choose_styles(self.result)
        return {
            "ranking": {"ranking": comparison.build_ranking_figure(result)},
            "sensitivity": comparison.build_sensitivity_figures(result, styles),
            "forecasts": overlays.build_forecast_figures(result, styles),
            "errors": overlays.build_error_figures(result, styles),
            "training": comparison.build_training_figures(result),
            "attention": comparison.build_attention_figures(result),
        }
