"""Arrays of floats written as literals, in JSON or in a script that bundles it."""

import re
from collections.abc import Iterator

import numpy as np

from modelassay.scanner.arrays.evidence import BIAS_NAMES, WeightEvidence
from modelassay.scanner.blob import CHUNK_SIZE, Blob

_OVERLAP = CHUNK_SIZE // 4
_MAX_KEY_DISTANCE = 96
_MIN_COMMA_COUNT = 3
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*"|\[[\s\[]*[-\d{])')
_LIST = re.compile(  # of numbers, which may be nested, quoted or missing, with a fraction among the first
    rb'\[(?=(?:[\s\[\d,"-]|null|NaN|Infinity){0,200}+(?:\.\d|[eE]-))(?:[-+\d.eE,"\s\[\]]++|null|NaN|Infinity)++'
)
# A typed array in JSON, or weights by feature name.
_OBJECT = re.compile(rb'\{(?:\s*+"[^"]{0,64}+"\s*+:\s*+-?\d[-+\d.eE]*+,?){4,}+')
# An initializer list in C-like languages.
_INITIALIZER = re.compile(rb"\{(?=[\s{]{0,200}+-?\d*\.\d)[-+\d.eEfF,\s{}]++")
_RECORD_WEIGHT = re.compile(rb'"(?:weight|coef|coefficient)"\s*+:\s*+(-?\d[-+\d.eE]*+)')
_ESCAPED_WHITESPACE = re.compile(rb"\\[nrt]")
_KEY_AT_END = re.compile(rb"""(?<![\w./-])([\w./-]++)(?:\[\w*\])*\\?["']?\s*[:=]\s*(?:(?:new )?[\w.]+\()?\Z""")
_BIAS_KEY = re.compile(rb"""["'{,\s._](?:%s)\\?["']?\s*:[\s\["]*-?\d*(?:\.\d|[eE]-)""" % BIAS_NAMES.encode())
_TREE_ARRAYS = [
    re.compile(rb'"%s"\s*:\s*\[\s*-?[\d.]+\s*,' % key)
    for key in (rb"children_?[lL]eft", rb"children_?[rR]ight", rb"thresholds?")
]
_QUOTED_KEY = re.compile(rb'"[^"]*"')
_NUMBER = re.compile(rb"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def is_text_model(blob: Blob, file_name: str) -> bool:
    """Return whether the numeric literals are weights.

    Outside JSON they must also be named like weights, because source code contains many numeric tables.
    """
    header = blob.read_up_to(0, 256)
    if b"\0" in header:
        return False
    evidence, is_json = WeightEvidence(), bool(_JSON_START.match(header))
    for offset in range(0, blob.size, CHUNK_SIZE):
        text = blob.read_up_to(offset, CHUNK_SIZE + _OVERLAP)
        if is_json and b"\\" in text:  # a string may contain a JSON document
            text = _ESCAPED_WHITESPACE.sub(b"  ", text).replace(b'\\"', b'"')
        for name, literal in _iter_literals(text, is_json=is_json):
            values = np.array(_NUMBER.findall(literal), dtype=np.float64)
            evidence.add_array(name, values, file_name=file_name if is_json else "")
        if evidence.named_signed_count and is_json and _BIAS_KEY.search(text):
            evidence.has_bias = True
        if is_json and _is_decision_tree(text):
            return True
        if evidence.is_model if is_json else evidence.is_named_model:
            return True
    return False


def _is_decision_tree(text: bytes) -> bool:
    """Return whether `text` contains a tree's node arrays under scikit-learn's names."""
    return all(pattern.search(text) for pattern in _TREE_ARRAYS)


def _iter_literals(text: bytes, *, is_json: bool) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the numbers of each list or object that starts in the first CHUNK_SIZE bytes.

    The name is its key. In JSON the text before the key is included, for the key of a parent or a "name" field.
    """
    if is_json and (weights := _RECORD_WEIGHT.findall(text, 0, CHUNK_SIZE)):  # one object for each feature
        yield "weight", b",".join(weights)
    for pattern in (_LIST, _OBJECT) if is_json else (_LIST, _OBJECT, _INITIALIZER):
        for literal in pattern.finditer(text):
            if literal.start() >= CHUNK_SIZE:
                break
            if literal[0].count(b",") < _MIN_COMMA_COUNT:
                continue
            context = text[max(0, literal.start() - _MAX_KEY_DISTANCE) : literal.start()]
            key = match[1] if (match := _KEY_AT_END.search(context)) else b""
            name = context + b" " + key if is_json else key
            yield name.decode("latin-1"), literal[0] if pattern is _LIST else _QUOTED_KEY.sub(b"", literal[0])
