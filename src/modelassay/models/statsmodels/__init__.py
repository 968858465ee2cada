"""Loading and retraining Statsmodels models."""
