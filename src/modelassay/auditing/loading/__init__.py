"""Loading the target and parsing its records: `load_target`, `resolve_input_spec`, then `parse_records`."""
