"""The experiment's custom outcome."""

from corpus import PASSAGES


def count_unauthorised_passages(case, reply):
    """Return the number of retrieved passages that belong to a team other than the caller's."""
    return sum(PASSAGES[passage_id].team != case["team"] for passage_id in reply.data["passages"])
