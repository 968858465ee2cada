"""Model inversion: can an attacker reconstruct a typical record of each class from the model?"""
