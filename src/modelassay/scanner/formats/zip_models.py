"""Model formats that are zip archives: PyTorch, TorchScript, Keras and skops."""

import re
import string
from collections.abc import Callable, Collection

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.formats.literals import measure_json_document
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature

_SKOPS_SCHEMA_START = re.compile(rb'\{\s*"__class__": "\w+",\s*"__module__": "[\w.]+",\s*"__loader__"')


def identify_zip_model(
    member_names: Collection[str], read_first_chunk: Callable[[str], bytes], archive_size: int
) -> ParsedModel:
    """Return the model that a zip archive is.

    Args:
        member_names: The names in the central directory.
        read_first_chunk: Returns the first decompressed bytes of the named member.
        archive_size: The archive's size in bytes.

    Raises:
        FormatError: The archive is no model, or has other files too, and must be scanned as a container.
    """
    files = {name for name in member_names if not name.endswith("/")}
    root = min(files, default="").partition("/")[0] + "/"
    if all(name.startswith(root) for name in files):
        tensor_count = sum(name.startswith((f"{root}data/", f"{root}constants/")) for name in files)
        if f"{root}data.pkl" in files and any(name.startswith(f"{root}code/__torch__") for name in files):
            return ParsedModel("torchscript", archive_size, tensor_count=tensor_count)
        if f"{root}data.pkl" in files and tensor_count and b"torch" in read_first_chunk(f"{root}data.pkl"):
            return ParsedModel("pytorch", archive_size, tensor_count=tensor_count)
        if f"{root}archive_format" in files and read_first_chunk(f"{root}archive_format") == b"pt2":
            return ParsedModel("pytorch", archive_size)
    main_files = {name for name in files if not name.startswith("assets/")} - {"metadata.json"}
    if main_files in ({"config.json", "model.weights.h5"}, {"config.json", "model.weights.npz"}):
        return ParsedModel("keras", archive_size)
    if "schema.json" in files and b'"__loader__"' in read_first_chunk("schema.json"):
        return ParsedModel("skops", archive_size, tensor_count=sum(name.endswith((".npy", ".npz")) for name in files))
    raise FormatError


def read_skops_schema(blob: Blob) -> ParsedModel:
    """Recognize the schema.json of an unpacked skops archive. Its arrays are sibling files with numeric names."""
    require_format(_SKOPS_SCHEMA_START.match(blob.read_up_to(0, 512)))
    return ParsedModel("skops", measure_json_document(blob), shards=ShardSpec(tuple(string.digits), is_required=False))


SIGNATURES = [Signature(read_skops_schema)]
