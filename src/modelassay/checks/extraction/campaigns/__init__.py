"""Extraction campaigns: the attacker's queries, replayed among benign traffic against a guard or gateway."""
