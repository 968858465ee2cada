"""Auditing a model's defence arms beside it, and choosing among them."""
