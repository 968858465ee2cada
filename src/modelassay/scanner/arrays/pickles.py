"""Arrays and lists of floats in a pickle that names no model class."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from modelassay.scanner.arrays.evidence import WeightEvidence, decode_floats
from modelassay.scanner.blob import CHUNK_SIZE, Blob, FormatError
from modelassay.scanner.formats.pickle_parser import Call, Payload, PickleParser
from modelassay.scanner.formats.pickles import is_pickle

_FLOAT_MARKERS = re.compile(
    rb"numpy|_array_reconstructor"
    rb"|G[\x3f\xbf].{7}(?:.{0,80}?G[\x3f\xbf].{7}){3}"  # four BINFLOATs near zero, which may have keys between them
    rb"|F-?0\.\d+\n",
    re.DOTALL,
)
_ARRAY_TYPECODES = {"f": "<f4", "d": "<f8"}
_OBJECT_ARRAY_HEADER = re.compile(rb"\x93NUMPY.{4,6}\{'descr': '\|O'[^\n]*\n", re.DOTALL)  # a pickle follows
_MAX_KEY_DEPTH = 256


def is_pickled_model(blob: Blob, file_name: str) -> bool:
    """Return whether the pickle's floats are weights. In a pandas table they must also be named like weights."""
    if header := _OBJECT_ARRAY_HEADER.match(blob.read_up_to(0, 256)):
        blob = blob.get_slice(header.end())
    if not is_pickle(blob) or not any(map(_FLOAT_MARKERS.search, blob.iter_chunks())):
        return False
    parser = _ArrayParser(blob.as_whole_file(), file_name)
    with suppress(FormatError):  # the arrays before any corruption still count
        parser.parse_pickle()
    evidence = parser.evidence
    for key, values in parser.float_lists.items():
        evidence.add_array(key, np.array(values), file_name=file_name)
    is_table = any(name.startswith("pandas.") for name in parser.global_names)
    return evidence.is_named_model if is_table else evidence.is_model


class _ArrayParser(PickleParser):
    def __init__(self, blob: Blob, file_name: str) -> None:
        super().__init__(blob)
        self.evidence, self._file_name = WeightEvidence(), file_name
        self.float_lists: dict[str, list[float]] = defaultdict(list)

    def _visit_opcode(self, name: str, operands: list[Any], stack: list[Any]) -> None:
        match name, operands:
            case ("APPEND" | "APPENDS", [_, float(), *_]) | ("TUPLE", [float(), *_]):
                self._add_floats(stack, operands)
            case "SETITEM" | "SETITEMS", [_, *items]:
                for key in items[::2]:
                    self.evidence.add_key(key if isinstance(key, str) else "")
                self._add_floats(stack, items[1::2])
            case "REDUCE", ["array._array_reconstructor", (_, "f" | "d" as typecode, _, Payload(payload, _))]:
                values = decode_floats(payload.read_up_to(0, CHUNK_SIZE), _ARRAY_TYPECODES[typecode])
                self.evidence.add_array(_find_key(stack), values, file_name=self._file_name)
            case "REDUCE", [str(callee), (data, dtype, *_)] if callee.endswith("._frombuffer"):
                self._add_array(_find_key(stack), dtype, data)
            case "BUILD", [Call(), (_, _, dtype, _, data)]:
                self._add_array(_find_key(stack), dtype, data)
            case "BUILD", [Call(callee="joblib.numpy_pickle.NumpyArrayWrapper"), {"dtype": dtype}]:
                self._add_array(_find_key(stack), dtype, self.last_inline_array)

    def _add_floats(self, stack: list[Any], items: list[Any]) -> None:
        if floats := [item for item in items if isinstance(item, float)]:
            self.float_lists[_find_key(stack)] += floats

    def _add_array(self, key: str, dtype: Any, data: Any) -> None:
        match data:
            case Call(callee="_codecs.encode", arguments=(Payload(text, opcode_name), *_)):  # protocols 0 to 2
                encoding = "raw_unicode_escape" if opcode_name == "UNICODE" else "utf-8"
                content = text.read_up_to(0, CHUNK_SIZE).decode(encoding, "ignore").encode("latin-1", "ignore")
            case Payload(payload, _):
                content = payload.read_up_to(0, CHUNK_SIZE)
            case _:
                return
        match dtype:
            case Call(arguments=("f2" | "f4" | "f8" | "i1" as code, *_), state=(_, "<" | ">" | "|" as byte_order, *_)):
                self.evidence.add_array(key, decode_floats(content, byte_order + code), file_name=self._file_name)


def _find_key(stack: list[Any]) -> str:
    """Return the key of the value that is being built, or of the list that contains it."""
    return next((item for item in reversed(stack[-_MAX_KEY_DEPTH:]) if isinstance(item, str)), "")
