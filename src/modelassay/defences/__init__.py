"""Applying training-time and output defences, to give models that are audited like the original."""
