"""The HTML report of a flight, in one file that needs no network."""

from firenet_tf.flight.writers.report.background import ReportOptions
from firenet_tf.flight.writers.report.page import write_report

__all__ = ["ReportOptions", "write_report"]
