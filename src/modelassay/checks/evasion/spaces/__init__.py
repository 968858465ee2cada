"""Perturbation spaces: the ways in which numeric, categorical and text features can be modified."""
