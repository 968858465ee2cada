"""The ASGI middleware: identifying callers, counting rows and rewriting responses."""
