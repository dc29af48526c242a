"""A run's tables in; figures and one self-contained page out."""

from jswarm.report.page import write_report

__all__ = ["write_report"]
