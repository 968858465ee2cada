"""Loading and retraining CatBoost models."""
