"""Embedding a keyed watermark in a few responses, and verifying it in a suspect model."""
