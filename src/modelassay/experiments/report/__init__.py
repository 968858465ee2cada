"""The comparison report: its JSON schema, and its HTML, Markdown and terminal renderers."""
