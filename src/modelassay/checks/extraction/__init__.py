"""Model extraction: how closely a surrogate model can match the target within a query budget."""
