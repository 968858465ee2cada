"""Poisoning: label flipping, injected backdoors, and testing a trained model for known triggers."""
