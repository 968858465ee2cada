"""Serving a model file behind the guard, and verifying the watermark in a model file."""
