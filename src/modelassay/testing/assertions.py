"""The assertion that the contract tests share."""


def assert_condition(condition: bool, message: str) -> None:
    """Raise AssertionError unless `condition` holds. Unlike an assert statement, this also runs under `python -O`."""
    __tracebackhide__ = True
    if not condition:
        raise AssertionError(message)
