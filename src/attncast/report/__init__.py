"""Results as figures and as self-contained HTML pages."""

from attncast.report.document import load_vega_script
from attncast.report.figures.fan_chart import build_forecast_chart
from attncast.report.report import Report, RunReport
from attncast.report.score_report import ScoreReport

__all__ = ["Report", "RunReport", "ScoreReport", "build_forecast_chart", "load_vega_script"]
