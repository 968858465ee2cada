"""Distributed artifacts: whether they contain a model, and whether it is the audited one."""
