"""Checks that identify the cause of a poor forecast."""

from attncast.diagnostics.checks import DiagnosticReport, build_diagnostic_report

__all__ = ["DiagnosticReport", "build_diagnostic_report"]
