"""The audit: its configuration, pipeline, defence comparison, history and report."""
