"""The inversion check's configuration."""

from modelassay.core.frozen import FrozenModel


class InversionConfig(FrozenModel):
    """Configures model inversion. A plan has no such section, so the values come from its other sections."""

    budget: int
    """The number of records that the attacker may query: `extraction.budget`."""
