"""Extraction of a text generator, by distilling its responses into a student model."""
