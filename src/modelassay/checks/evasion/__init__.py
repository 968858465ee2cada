"""Evasion: searching for adversarial examples within a perturbation budget."""
