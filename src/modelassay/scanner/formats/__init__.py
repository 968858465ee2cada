"""Readers that identify a model by validating its structure. Each `read_*` function of a blob is a `Reader`."""
