"""Weights saved as plain arrays, in NumPy files, pickles and text, with no model format around them."""
