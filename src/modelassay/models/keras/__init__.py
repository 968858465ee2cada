"""Loading and retraining Keras models."""
