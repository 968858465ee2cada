"""Transactional key-value stores for the guard's state: in memory, SQLite and Redis."""
