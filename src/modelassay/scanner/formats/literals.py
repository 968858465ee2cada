"""Measuring a JSON or JavaScript literal without parsing its values."""

import re

from modelassay.scanner.blob import CHUNK_SIZE, Blob, TruncatedError

_TOKEN = re.compile(rb'\\.|["{}\[\]]', re.DOTALL)


def find_literal_end(blob: Blob) -> int:
    """Return the end offset of the object or array at the start of `blob`. Raise `TruncatedError` if it is unclosed."""
    depth, is_in_string, offset, window_size = 0, False, 0, 4096
    while offset < blob.size:
        consumed_size = window_size
        # The extra byte completes an escape sequence at the end of the window.
        for match in _TOKEN.finditer(blob.read_up_to(offset, window_size + 1)):
            if match.start() == window_size:
                break
            blob.consume_budget()
            consumed_size, token = max(window_size, match.end()), match[0]
            if token == b'"':
                is_in_string = not is_in_string
            elif len(token) == 1 and not is_in_string:
                depth += 1 if token in b"{[" else -1
                if depth <= 0:
                    return offset + match.end()
        offset, window_size = offset + consumed_size, min(4 * window_size, CHUNK_SIZE)
    raise TruncatedError


def measure_json_document(blob: Blob) -> int:
    """Return the literal's size. For a whole file it includes a final newline, or exceeds `blob.size` if truncated."""
    try:
        end = find_literal_end(blob)
    except TruncatedError:
        if blob.is_whole_file:
            return blob.size + 1
        raise
    return blob.size if blob.is_whole_file and blob.size - end <= 2 else end
