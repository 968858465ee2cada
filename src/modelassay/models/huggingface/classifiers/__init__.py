"""Loading and retraining Hugging Face sequence and image classifiers."""
