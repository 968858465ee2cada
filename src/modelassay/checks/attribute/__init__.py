"""Attribute inference: does the model help an attacker recover a sensitive value?"""
