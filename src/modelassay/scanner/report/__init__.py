"""Rendering a scan as SARIF, HTML and terminal text."""
