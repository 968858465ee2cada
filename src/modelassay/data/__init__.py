"""Reading records in the format that the model takes, and splitting them among the checks.

`open_dataset` reads a source, `resolve_input_spec` decides how its cells are parsed, `parse_records` builds the
`Records` of each split, and `split_records` assigns them to the checks.
"""
