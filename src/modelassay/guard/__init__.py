"""Protect a prediction API against model extraction.

The guard enforces row budgets, links accounts, monitors queries, and hardens and watermarks outputs. Use `Guard.wrap`
around a predict function, or `GuardMiddleware` in an ASGI application.
"""

from modelassay.guard.callers import Caller
from modelassay.guard.middleware.asgi import GuardMiddleware
from modelassay.guard.runtime import Guard, RefusedError

__all__ = ["Caller", "Guard", "GuardMiddleware", "RefusedError"]
