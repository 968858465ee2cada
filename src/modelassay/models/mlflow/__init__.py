"""Loading and retraining Mlflow models."""
