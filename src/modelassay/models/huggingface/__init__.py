"""Hugging Face causal and sequence-to-sequence language models."""
