"""Errors, files, configuration loading and other foundations that every package shares."""
