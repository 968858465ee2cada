"""Scoring a system on the AITBM Pr-2 rubric, as pure functions of the evidence."""
