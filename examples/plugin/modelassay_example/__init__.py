"""A check and a model adapter that extend modelassay from a separate package."""
