"""The checks in order of priority, and the report that runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from attncast.data.panel import Origins
from attncast.data.splits import subsample_indices
from attncast.diagnostics import data_checks, forecast_checks, network_checks
from attncast.diagnostics.context import DiagnosticContext, Finding, Sentences
from attncast.evaluation.holdout import HoldoutResult
from attncast.evaluation.run_record import Diagnosis
from attncast.explainability import Explanation, explain_forecasts
from attncast.translation import translate

EXPLAINED_SERIES = 12
EXPLAINED_TEST_ORIGINS, PRETRAINED_TEST_ORIGINS = 100, 20  # each costs a pass of the pre-trained network
CHECKS: dict[str, Callable[[DiagnosticContext], Finding]] = {
    "target-leak": data_checks.check_target_leak,
    "no-skill": forecast_checks.check_skill,
    "lagging": forecast_checks.check_lag,
    "flat": forecast_checks.check_flatness,
    "biased": forecast_checks.check_bias,
    "test-shift": forecast_checks.check_test_shift,
    "error-growth": forecast_checks.check_error_growth,
    "undercovered": forecast_checks.check_coverage,
    "attention-uniform": network_checks.check_uniform_attention,
    "attention-collapsed": network_checks.check_collapsed_attention,
    "outliers": data_checks.check_outliers,
    "trend": data_checks.check_trend,
    "many-gaps": data_checks.check_gaps,
    "window-short": network_checks.check_window_length,
    "unstable-training": network_checks.check_training_stability,
    "overfit": network_checks.check_overfitting,
    "underfit": network_checks.check_underfitting,
}
SUPERSEDED_BY = {  # a diagnosis is omitted if one of these explains its evidence
    "test-shift": {"unstable-training"},
    "overfit": {"outliers", "trend", "unstable-training"},
    "underfit": {"outliers", "trend", "unstable-training", "window-short", "test-shift"},
}


@dataclass(frozen=True, repr=False)
class DiagnosticReport:
    forecast: Explanation
    test: Explanation
    diagnoses: list[Diagnosis]


def build_diagnostic_report(holdout: HoldoutResult) -> DiagnosticReport:
    panel, origins, trial = holdout.forecast_input.panel, holdout.forecast_input.origins, holdout.trial
    forecast = explain_forecasts(holdout.fitted.model, panel, _sample_origins(origins, EXPLAINED_SERIES))
    test_count = PRETRAINED_TEST_ORIGINS if holdout.tested.model.leader_name else EXPLAINED_TEST_ORIGINS
    test = explain_forecasts(holdout.tested.model, trial.panel, _sample_origins(trial.origins, test_count))
    return DiagnosticReport(forecast, test, _run_checks(DiagnosticContext(holdout, test)))


def _run_checks(context: DiagnosticContext) -> list[Diagnosis]:
    if not context.trial.origins.size:
        return []
    codes = list(CHECKS) if context.has_errors else ["target-leak"]  # which can explain a perfect forecast
    findings = {code: finding for code in codes if (finding := CHECKS[code](context))}
    return [
        Diagnosis(code=code, message=_join_sentences(message), advice=_join_sentences(advice))
        for code, (message, advice) in findings.items()
        if findings.keys().isdisjoint(SUPERSEDED_BY.get(code, ()))
    ]


def _join_sentences(sentences: Sentences) -> str:
    return " ".join(translate(text) if isinstance(text, Template) else text for text in sentences if text)


def _sample_origins(origins: Origins, max_count: int) -> Origins:
    return origins.take(subsample_indices(np.arange(origins.size), max_count))
