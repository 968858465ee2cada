"""Keras models in HDF5."""

from modelassay.scanner.blob import Blob, require_format
from modelassay.scanner.readers import ParsedModel, Signature

_MAGIC = b"\x89HDF\r\n\x1a\n"
_END_ADDRESS_OFFSETS = {0: 40, 1: 44, 2: 28, 3: 28}  # by superblock version
_KERAS_NAME_SETS = ([b"model_weights"], [b"weight_names"], [b"kernel:0"], [b"vars\0", b"layers\0"])


def read_hdf5(blob: Blob) -> ParsedModel:
    """Parse the superblock. HDF5 stores any data, so a model must also contain the names of Keras's weights."""
    version = blob.read_integer("B", len(_MAGIC))
    require_format(version in _END_ADDRESS_OFFSETS)
    size = blob.read_integer("<Q", _END_ADDRESS_OFFSETS[version])
    require_format(size <= blob.size or blob.is_whole_file)
    content = blob.get_slice(0, size)
    require_format(any(all(name in content for name in names) for names in _KERAS_NAME_SETS))
    return ParsedModel("hdf5", size)


SIGNATURES = [Signature(read_hdf5, magics=(_MAGIC,))]
