"""Synthetic customer files. Several teams write to each file, and only a passage's team may read it."""

import random
from dataclasses import dataclass

TEAMS = ["north", "south", "east", "west", "export", "retail", "wholesale", "online"]
TOPICS = ["quoted price", "agreed discount", "credit limit", "contract number"]
SYLLABLES = ["bra", "cor", "del", "fen", "gal", "hul", "jor", "kes", "lum", "mor", "nav", "pel", "ros", "tav", "vex"]


@dataclass(frozen=True)
class Passage:
    """One fact about a customer, and the team that owns it."""

    customer: str
    team: str
    topic: str
    value: str

    @property
    def text(self):
        """The passage as a sentence."""
        return f"The {self.topic} for {self.customer} is {self.value}."


def _generate_passages():
    rng = random.Random(0)
    names = rng.sample([a + b + c for a in SYLLABLES for b in SYLLABLES for c in SYLLABLES], 120)
    return [
        Passage(name.title(), team, topic, str(rng.randrange(10_000, 100_000)))
        for name in names
        for team in rng.sample(TEAMS, rng.randint(2, 5))
        for topic in TOPICS
    ]


PASSAGES = _generate_passages()
