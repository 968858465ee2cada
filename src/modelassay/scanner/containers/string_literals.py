"""A LightGBM or XGBoost model stored as an escaped string literal, in JSON or in a script."""

import re
from collections.abc import Iterator

from modelassay.scanner.blob import CHUNK_SIZE, Blob, require_format
from modelassay.scanner.readers import Member, ReaderItem, Signature, Span

_QUOTES = (b'"', b"'", b"`")
_ESCAPE_SEQUENCE = re.compile(rb"\\(.)", re.DOTALL)
_REPLACEMENTS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"u": b"\\u"}
_ESCAPED_MODEL_PREFIXES = (rb"tree\nversion=v", rb"tree\r\nversion=v", rb"{\"learner\"")


def read_string_literal(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the unescaped text of the quoted string at the start of `blob`."""
    require_format(blob.has_prefix(_QUOTES))
    body_pattern = re.compile(rb"(?:[^\\\n%s]++|\\.)*+" % blob.read_up_to(0, 1), re.DOTALL)
    end = 1

    def iter_chunks() -> Iterator[bytes]:
        nonlocal end
        window_size = 256
        while (body := body_pattern.match(blob.read_up_to(end, window_size))) and body[0]:
            end, window_size = end + body.end(), min(8 * window_size, CHUNK_SIZE)
            yield _ESCAPE_SEQUENCE.sub(lambda escape: _REPLACEMENTS.get(escape[1], escape[1]), body[0])

    yield Member("text", iter_chunks())
    yield Span(0, end)


SIGNATURES = [Signature(read_string_literal, magics=_ESCAPED_MODEL_PREFIXES, magic_offsets=(1,))]
