"""Membership inference: can an attacker tell which records the model was trained on?"""
