"""Predictions that are saved beside the records, in place of a model."""
