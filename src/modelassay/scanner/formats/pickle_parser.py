"""A static parser of pickle opcodes. It builds inert placeholders, and never imports or calls anything."""

import pickletools
import re
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

from modelassay.scanner.blob import Blob, Cursor, FormatError, require_format
from modelassay.scanner.readers import count_elements

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LENGTH_LAYOUTS = {
    pickletools.TAKEN_FROM_ARGUMENT1: "B",
    pickletools.TAKEN_FROM_ARGUMENT4: "<I",
    pickletools.TAKEN_FROM_ARGUMENT4U: "<I",
    pickletools.TAKEN_FROM_ARGUMENT8U: "<Q",
}
_BINARY_INTEGER_OPCODES = {"BININT", "BININT1", "BININT2", "LONG1"}
_MAX_STRING_SIZE = 200
_MAX_TUPLE_SIZE = 8
_MAX_DICT_SIZE = 256
_MAX_OPCODE_COUNT = 2_000_000
_MAX_NESTING_DEPTH = 8
_DTYPE_CODE = re.compile(r"([A-Za-z])(\d{1,9})")
_DTYPE_HAS_OBJECT_FLAG = 1


class OpcodeLimitError(FormatError):
    """The pickle has more opcodes than the parser reads."""


@dataclass(slots=True)
class Call:
    """The placeholder for the result of `callee(*arguments)`, with the state that a BUILD opcode sets."""

    callee: Any
    arguments: Any
    state: Any = None


class Payload(NamedTuple):
    """The placeholder for bytes or a long string, which are not loaded."""

    content: Blob
    opcode_name: str


class PickleParser:
    """Parses consecutive pickles from the start of a blob, and collects what they refer to."""

    def __init__(self, blob: Blob) -> None:
        self.cursor = Cursor(blob)
        self.global_names: set[str] = set()
        self.attribute_names: set[str] = set()
        self.persistent_ids: list[Any] = []
        self.inline_element_counts: list[int] = []
        """The element count of each array that joblib wrote between opcodes."""
        self.last_inline_array: Payload | None = None
        self._opcode_count = 0

    def parse_pickle(self, depth: int = 0) -> None:
        """Parse the next pickle, through its STOP opcode. Raise `FormatError` if it is invalid.

        Args:
            depth: The number of enclosing pickles; joblib nests one for each array of objects.
        """
        stack: list[Any] = []
        mark_indices: list[int] = []
        memo: dict[object, Any] = {}
        try:
            while (opcode := _OPCODES[self.cursor.read_bytes(1)]).name != "STOP":
                self._opcode_count += 1
                if self._opcode_count > _MAX_OPCODE_COUNT:
                    raise OpcodeLimitError
                name, argument = opcode.name, self._read_argument(opcode)
                if name == "MARK":
                    mark_indices.append(len(stack))
                elif name == "MEMOIZE":
                    memo[len(memo)] = stack[-1]
                elif name.endswith("PUT"):
                    memo[_decode_memo_index(name, argument)] = stack[-1]
                elif name.endswith("GET"):
                    stack.append(memo[_decode_memo_index(name, argument)])
                else:
                    operands = _pop_operands(opcode, stack, mark_indices)
                    stack += [self._evaluate_opcode(name, argument, operands, depth)] * len(opcode.stack_after)
                    if operands:
                        self._visit_opcode(name, operands, stack)
        except (LookupError, TypeError, ValueError) as error:
            raise FormatError from error
        require_format(stack)

    def _visit_opcode(self, name: str, operands: list[Any], stack: list[Any]) -> None:
        """A hook for subclasses, called after each opcode that has operands, with its result on top of `stack`."""

    def _read_argument(self, opcode: pickletools.OpcodeInfo) -> Any:
        """Return the opcode's inline argument as bytes, or as a `Payload` for bytes objects and long strings."""
        cursor, blob = self.cursor, self.cursor.blob
        if opcode.arg is None:
            return b""
        start, size = cursor.offset, opcode.arg.n
        if size == pickletools.UP_TO_NEWLINE:
            for _ in range(2 if opcode.name in ("GLOBAL", "INST") else 1):
                line_start = blob.read_up_to(cursor.offset, 8).partition(b"\n")[0]
                require_format(b"\0" not in line_start or opcode.name == "UNICODE")
                cursor.offset = blob.find_end(b"\n", cursor.offset)
            size = cursor.offset - start - 1
        else:
            size = cursor.read_integer(_LENGTH_LAYOUTS[size]) if size < 0 else size
            start = cursor.offset
            cursor.skip_bytes(size)
        if "BYTE" in opcode.name or (size > _MAX_STRING_SIZE and opcode.name.endswith(("UNICODE", "STRING"))):
            return Payload(blob.get_slice(start, size), opcode.name)
        return blob.read_exactly(start, size) if size <= _MAX_STRING_SIZE else b""

    def _evaluate_opcode(self, name: str, argument: bytes | Payload, operands: list[Any], depth: int) -> Any:
        """Return the placeholder that the opcode pushes. A global is its dotted name."""
        if isinstance(argument, Payload):
            return argument
        if name == "BINFLOAT":
            return struct.unpack(">d", argument)[0]
        if name == "FLOAT":
            return float(argument or 0)
        if name in _BINARY_INTEGER_OPCODES:
            return int.from_bytes(argument, "little")
        if name in ("INT", "LONG"):
            return int(argument.rstrip(b"L") or 0)
        if name.endswith(("UNICODE", "STRING")):
            return argument.decode(errors="replace").strip("'")
        if name in ("GLOBAL", "INST", "STACK_GLOBAL"):
            global_name = ".".join(operands if name == "STACK_GLOBAL" else argument.decode().split("\n"))
            self.global_names.add(global_name)
            return global_name
        if "TUPLE" in name:
            return tuple(operands[:_MAX_TUPLE_SIZE])
        if name in ("EMPTY_DICT", "DICT"):
            return {}
        if name in ("REDUCE", "NEWOBJ"):
            return Call(*operands)
        if name.startswith("SETITEM") and isinstance(operands[0], dict) and len(operands[0]) < _MAX_DICT_SIZE:
            items = operands[1 : 1 + 2 * _MAX_DICT_SIZE]
            pairs = zip(items[::2], items[1::2], strict=False)
            operands[0].update((key, value) for key, value in pairs if isinstance(key, str))
        elif name == "BINPERSID":
            self.persistent_ids.append(operands[0])
        elif name == "BUILD" and isinstance(operands[0], Call):
            self._set_state(operands[0], operands[1], depth)
        return operands[0] if operands else None

    def _set_state(self, instance: Call, state: Any, depth: int) -> None:
        if isinstance(state, tuple):
            instance.state = state
        elif isinstance(state, dict):
            self.attribute_names.update(state)
            if isinstance(instance.callee, str) and instance.callee.endswith(".NumpyArrayWrapper"):
                self._skip_inline_array(state, depth)

    def _skip_inline_array(self, wrapper: dict[str, Any], depth: int) -> None:
        """Skip the raw bytes of an array, which joblib writes after the BUILD opcode of its wrapper."""
        dtype = wrapper["dtype"]
        require_format(isinstance(dtype, Call) and depth <= _MAX_NESTING_DEPTH)
        dtype_code = _DTYPE_CODE.fullmatch(str(dtype.arguments[0]))
        element_count = count_elements(map(int, wrapper["shape"]))
        if dtype_code is None or dtype.state[7] & _DTYPE_HAS_OBJECT_FLAG:  # written as a nested pickle
            self.parse_pickle(depth + 1)
            return
        if wrapper.get("numpy_array_alignment_bytes"):
            self.cursor.skip_bytes(self.cursor.read_integer("B"))
        size = element_count * int(dtype_code[2]) * (4 if dtype_code[1] == "U" else 1)
        self.last_inline_array = Payload(self.cursor.blob.get_slice(self.cursor.offset, size), "BUILD")
        self.cursor.skip_bytes(size)
        self.inline_element_counts.append(element_count)


def _decode_memo_index(opcode_name: str, argument: bytes) -> int:
    return int.from_bytes(argument, "little") if "BIN" in opcode_name else int(argument)


def _pop_operands(opcode: pickletools.OpcodeInfo, stack: list[Any], mark_indices: list[int]) -> list[Any]:
    if pickletools.markobject in opcode.stack_before:
        start = mark_indices.pop() - opcode.stack_before.index(pickletools.markobject)
    else:
        start = len(stack) - len(opcode.stack_before)
    require_format(start >= 0)
    operands = stack[start:]
    del stack[start:]
    return operands
