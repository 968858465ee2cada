"""Confidence intervals, ROC analysis and power analysis, as pure functions of numbers and arrays."""
