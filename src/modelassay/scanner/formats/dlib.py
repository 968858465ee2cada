"""dlib's serialization, which has no magic bytes and no declared size, so only whole files are recognised.

An integer is a byte with its length and sign, then its magnitude. A float is two integers, mantissa and exponent.
A string is its length, then its bytes. A Boolean is the character 0 or 1.
"""

import re

from modelassay.scanner.blob import Blob, require_format
from modelassay.scanner.readers import ParsedModel, Signature

_SAMPLE_SIZE = 16 * 1024
_MAX_INTEGER_SIZE = 9
_MIN_FLOAT_COUNT = 16


def _build_integer_pattern(min_length: int) -> bytes:
    return b"(?:%s)" % b"|".join(rb"[\x0%d\x8%d].{%d}" % (length, length, length) for length in range(min_length, 9))


_INTEGER = _build_integer_pattern(1)
_VALUES = re.compile(rb"(?:%s|[01])*+" % _INTEGER, re.DOTALL)
_FLOAT = re.compile(_build_integer_pattern(3) + rb"\x81[\x08-\x60]", re.DOTALL)
_NETWORK_START = re.compile(rb"\x01\x01\x01.loss_|(?:\x01[\x01\x02]){2}", re.DOTALL)
_INPUT_LAYER = re.compile(rb"\x01[\x01-\x03]\x01.input[_<]", re.DOTALL)  # follows the version of each other layer
_SHAPE_PREDICTOR = rb"\x01\x01(?:\x81.|\x82..)\x81\x01"  # version 1, then the mean shape as a column vector
_OBJECT_DETECTOR = rb"\x01\x02\x01\x01"  # version 2, then the scanner's version
_KNOWN_MODEL_START = re.compile(_SHAPE_PREDICTOR + b"|" + _OBJECT_DETECTOR, re.DOTALL)
_UNKNOWN_MODEL_WARNING = "The file contains floats in dlib's serialization, as its decision functions do."


def read_dlib(blob: Blob) -> ParsedModel:
    """Recognize a network by its input layer, or another model by a sequence of valid integers and floats."""
    require_format(blob.read_integer("B", 0) & 0x7F in range(1, _MAX_INTEGER_SIZE))
    sample = blob.read_up_to(0, _SAMPLE_SIZE)
    if _NETWORK_START.match(sample) and _INPUT_LAYER.search(sample):
        return ParsedModel("dlib", blob.size)
    values = _VALUES.match(sample)
    require_format(values and values.end() > len(sample) - _MAX_INTEGER_SIZE)
    require_format(len(set(_FLOAT.findall(sample))) >= _MIN_FLOAT_COUNT)
    return ParsedModel("dlib", blob.size, warning=None if _KNOWN_MODEL_START.match(sample) else _UNKNOWN_MODEL_WARNING)


SIGNATURES = [Signature(read_dlib)]
