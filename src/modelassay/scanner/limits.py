"""The resource limits of a scan, which protect it from decompression bombs and adversarial files."""

from pydantic import PositiveInt

from modelassay.core.frozen import FrozenModel

MIB = 2**20
TOO_MANY_FALSE_MATCHES = "The file has too many false matches of magic bytes. Unpack it, or inspect it by other means."

_BASE_DECOMPRESSED_SIZE = 512 * MIB
_BASE_FALSE_MATCH_COUNT = 100_000
_BYTES_PER_FALSE_MATCH = 32


class Limits(FrozenModel):
    """Each limit applies to one file on disk, including everything nested in it."""

    depth: PositiveInt = 16
    """The maximum nesting depth of containers. A .tar.gz counts as two."""
    members: PositiveInt = 500_000
    """The maximum number of container members."""
    expansion: PositiveInt = 100
    """A file may decompress to 512 MiB plus this many times its size."""


class LimitExceededError(Exception):
    """Aborts the scan of one file on disk. The message is the reason in `not_inspected`."""


class ScanBudget:
    """Tracks how much of its limits one file on disk has used."""

    def __init__(self, limits: Limits, file_size: int) -> None:
        self.limits = limits
        self._max_bytes = _BASE_DECOMPRESSED_SIZE + limits.expansion * file_size
        self.remaining_bytes = self._max_bytes
        self._remaining_members = limits.members
        self._remaining_false_matches = _BASE_FALSE_MATCH_COUNT + file_size // _BYTES_PER_FALSE_MATCH

    def count_member(self) -> None:
        """Count one container member, and raise `LimitExceededError` beyond the limit."""
        self._remaining_members -= 1
        if self._remaining_members < 0:
            raise LimitExceededError(
                f"The file has over {self.limits.members:,} members. Raise --max-members to read the rest."
            )

    def count_false_match(self) -> None:
        """Count magic bytes that no reader accepted, and raise `LimitExceededError` beyond the limit."""
        self._remaining_false_matches -= 1
        if self._remaining_false_matches < 0:
            raise LimitExceededError(TOO_MANY_FALSE_MATCHES)

    def count_decompressed_bytes(self, size: int) -> None:
        """Count `size` bytes of member content, and raise `LimitExceededError` beyond the limit."""
        self.remaining_bytes -= size
        if self.remaining_bytes < 0:
            raise LimitExceededError(self.format_size_error())

    def format_size_error(self) -> str:
        """Return the reason for content that exceeds the limit on the decompressed size."""
        return (
            f"The decompressed size exceeds the limit of {self._max_bytes // MIB:,} MiB. "
            "If you trust the file, raise --max-expansion."
        )
