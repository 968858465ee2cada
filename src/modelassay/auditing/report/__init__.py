"""The audit report: its JSON document, summary and rendering."""
