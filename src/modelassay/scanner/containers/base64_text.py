"""Base64 in scripts and other files: on one line, wrapped, escaped or in concatenated strings."""

import binascii
import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from modelassay.scanner.blob import CHUNK_SIZE, Blob
from modelassay.scanner.readers import Member, Span

_MIN_LINE_LENGTH = 60
_MIN_RUN_LENGTH = 100
_MAX_ESCAPE_LENGTH = 6
_ALPHABET = (string.ascii_letters + string.digits + "+/_-\\").encode()
_ALPHABET_MASK_TABLE = bytes(byte in _ALPHABET for byte in range(256))
_URL_SAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_LINE = re.compile(rb"[A-Za-z0-9+/_\\-]*")
_LINE_SEPARATOR = re.compile(rb"""\r?\n[ \t]*(?=[\w+/])|["'`]\s*(?:\+|,?[ \t]*\\?\r?\n|;?\s*\w+\s*\+=)\s*b?["'`]""")
_LIST_SEPARATOR = re.compile(rb"""["'`] *, *b?["'`]""")
_NOT_BASE64 = re.compile(rb"_+[ZR]|[0-9a-f]{60}|[0-9A-F]{60}(?<!A{8})|\\[xu0-7]|-{8}")
"""Mangled symbols, hexadecimal, escape sequences and horizontal rules."""
_ESCAPE_SEQUENCE = re.compile(rb"\\(?:u00([0-7][0-9A-Fa-f])|[nr])?")


class Base64Run(NamedTuple):
    """A range of base64 text, and its decoded content."""

    span: Span
    member: Member


def iter_base64_runs(blob: Blob) -> Iterator[Base64Run]:
    """Yield each run of at least 100 base64 characters whose first line has at least 60."""
    resume_offset = 0
    for chunk_offset in range(0, blob.size, CHUNK_SIZE):
        if resume_offset >= chunk_offset + CHUNK_SIZE:
            continue
        chunk = blob.read_up_to(chunk_offset, CHUNK_SIZE + _MIN_LINE_LENGTH - 1)
        mask = chunk.translate(_ALPHABET_MASK_TABLE)
        while (index := mask.find(b"\1" * _MIN_LINE_LENGTH, max(0, resume_offset - chunk_offset))) >= 0:
            start = chunk_offset + index
            if _NOT_BASE64.match(chunk, index):
                end_index = mask.find(b"\0", index)
                resume_offset = chunk_offset + end_index if end_index >= 0 else _find_line_end(blob, start)
                continue
            run_length = 0
            for line in _iter_lines(blob, start):
                run_length += line.size
                resume_offset = line.end
            if run_length >= _MIN_RUN_LENGTH:
                span = Span(start, resume_offset)
                yield Base64Run(span, Member("base64", _decode_run(blob, span)))


def _find_line_end(blob: Blob, offset: int) -> int:
    window_size = 256
    while (line := _LINE.match(blob.read_up_to(offset, window_size))) and line.end() == window_size:
        offset, window_size = offset + window_size, min(8 * window_size, CHUNK_SIZE)
    return offset + (line.end() if line else 0)


def _iter_lines(blob: Blob, start: int) -> Iterator[Span]:
    """Yield the lines of one run. Wrapped text has lines of equal length, and ends with a shorter one."""
    previous_length = 0
    while True:
        line = Span(start, _find_line_end(blob, start))
        yield line
        if line.size < max(previous_length * 0.9, _MIN_LINE_LENGTH):
            return
        following_text = blob.read_up_to(line.end, 80)
        separator = _LINE_SEPARATOR.match(following_text)
        # A list may contain unrelated strings, so join its items only if each one stays decodable.
        if not separator and line.size % 4 == 0:
            separator = _LIST_SEPARATOR.match(following_text)
        if not separator:
            return
        start, previous_length = line.end + separator.end(), line.size


def _decode_run(blob: Blob, run: Span) -> Iterator[bytes]:
    """Yield the decoded bytes. Padding aligns the groups of four, even if unrelated characters precede the text."""
    pending_text = b""
    if blob.has_prefix(b"=", run.end):
        padding_length = 2 if blob.has_prefix(b"==", run.end) else 1
        total_length = sum(map(len, _iter_unescaped_text(blob, run.start))) + padding_length
        pending_text = b"A" * (-total_length % 4)
    for chunk in _iter_unescaped_text(blob, run.start):
        text = pending_text + chunk
        aligned_length = len(text) - len(text) % 4
        yield binascii.a2b_base64(text[:aligned_length].translate(_URL_SAFE_TO_STANDARD))
        pending_text = text[aligned_length:]
    if len(pending_text) > 1:
        yield binascii.a2b_base64(pending_text.translate(_URL_SAFE_TO_STANDARD) + b"==")


def _iter_unescaped_text(blob: Blob, start: int) -> Iterator[bytes]:
    for offset, end in _iter_lines(blob, start):
        while offset < end:
            text = blob.read_up_to(offset, min(CHUNK_SIZE, end - offset))
            if offset + len(text) < end and (escape_index := text.rfind(b"\\", -_MAX_ESCAPE_LENGTH)) >= 0:
                text = text[:escape_index]  # the escape sequence may continue in the next chunk
            offset += len(text)
            yield _ESCAPE_SEQUENCE.sub(_decode_escape, text) if b"\\" in text else text


def _decode_escape(escape: re.Match[bytes]) -> bytes:
    character = binascii.a2b_hex(escape[1] or b"")
    return character if character in (b"+", b"/") else b""
