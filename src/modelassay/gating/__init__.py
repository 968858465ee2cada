"""The release gate: testing an audit report against thresholds and against a baseline report."""
