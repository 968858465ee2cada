"""Pickle, joblib and legacy PyTorch files. A pickle is a model only if it names a model class or fitted attribute."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress

from modelassay.scanner.blob import Blob, FormatError, TruncatedError, require_format
from modelassay.scanner.formats.pickle_parser import OpcodeLimitError, PickleParser
from modelassay.scanner.readers import Member, ParsedModel, ReaderItem, ShardSpec, Signature, Span
from modelassay.scanner.search import PatternSet

_LIBRARIES = (
    *("sklearn", "xgboost", "lightgbm", "catboost", "imblearn", "statsmodels", "torch", "keras", "gensim"),
    *("hmmlearn", "lifelines", "prophet", "pyod", "river", "sktime", "surprise", "nltk", "hdbscan", "umap"),
)
_MODEL_CLASS = re.compile(
    r"(?!sklearn\.(?:utils|datasets|exceptions|metrics)\b|statsmodels\.(?:datasets|tools|iolib)\b)"
    r"(?!nltk\.(?!tag|classify|chunk|tokenize\.punkt)|torch\.(?!nn\.|_utils\._rebuild|storage\.))"
    rf"(?:tf_|tensorflow\.python\.)?(?:{'|'.join(_LIBRARIES)})(?:_\w+)?\.[\w.]+"
    r"|(?:_dlib_pybind11|dlib)\.\w*(?:decision_function|shape_predictor|object_detector|segmenter_type)(?!\w*options)\w*"
)
_FITTED_ATTRIBUTES = ("coef_", "n_features_in_", "estimators_", "cluster_centers_")
_LIBRARY_PREFIXES = [library + separator for library in _LIBRARIES for separator in "._"]
_KEYWORDS = PatternSet(keyword.encode() for keyword in (*_LIBRARY_PREFIXES, "dlib", *_FITTED_ATTRIBUTES, "_codecs"))
_PICKLE_START = re.compile(rb"\x80[\2-\5]|c[\w.]+\n[\w.]+\n|\([dl]p\d+\n|[\]}]q[\0\1]|\(+c[\w.]+\n")
_TORCH_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")
_TORCH_ITEM_SIZES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_MAGICS = (
    *(bytes([0x80, protocol, first_opcode]) for protocol in (2, 3) for first_opcode in b"c}]("),
    *(b"\x80\2" + _TORCH_MAGIC, b"\x80\4\x95", b"\x80\5\x95"),
    *(b"ccopy_reg\n_reconstructor\n" + first_memo for first_memo in (b"p0\n", b"q\0")),
)
_UNPARSED_WARNING = "The pickle mentions a machine learning library, and could not be parsed to its end."


def is_pickle(blob: Blob) -> bool:
    """Return whether `blob` starts like a pickle of any protocol."""
    return bool(_PICKLE_START.match(blob.read_up_to(0, 256)))


def read_pickle(blob: Blob) -> ParsedModel | Iterator[ReaderItem]:
    """Return the model in a pickle. For a pickle without one, yield any bytes that it stores as text."""
    require_format(is_pickle(blob))
    if _TORCH_MAGIC in blob.read_up_to(0, 24):
        return _read_legacy_torch(blob)
    require_format(not blob.is_whole_file or _KEYWORDS.has_match(blob))  # searching is much faster than parsing
    parser, size, is_unparsed = PickleParser(blob), blob.size, False
    try:
        parser.parse_pickle()
        size = parser.cursor.offset
    except TruncatedError:
        size += 1
    except FormatError as error:
        # The end is unknown, but a model may already be named. Plain text can start like protocol 0.
        is_unparsed = isinstance(error, OpcodeLimitError) or blob.has_prefix(b"\x80")
    has_model_class = any(map(_MODEL_CLASS.fullmatch, parser.global_names))
    if not has_model_class and parser.attribute_names.isdisjoint(_FITTED_ATTRIBUTES):
        if "_codecs.encode" in parser.global_names and not is_unparsed:
            return _extract_encoded_bytes(blob.get_slice(0, parser.cursor.offset))
        require_format(is_unparsed and blob.is_whole_file)
        return ParsedModel("pickle", size, warning=_UNPARSED_WARNING)
    if any("joblib." in name for name in parser.global_names):
        return ParsedModel.from_tensors("joblib", size, parser.inline_element_counts)
    if parser.persistent_ids:  # the data.pkl of an unpacked PyTorch zip
        return ParsedModel("pytorch", size, shards=ShardSpec(("data/",)))
    return ParsedModel("pickle", size)


def _extract_encoded_bytes(blob: Blob) -> Iterator[ReaderItem]:
    """Decode the text as which old protocols store bytes, such as weights. Protocol 0 escapes it; 1 and 2 use UTF-8."""
    start = blob.find_end(b"_codecs")
    encoding = "raw_unicode_escape" if blob.has_prefix(b"\nencode\np", start) else "utf-8"
    texts = codecs.iterdecode(blob.get_slice(start).iter_chunks(), encoding, "ignore")
    yield Member("bytes", (text.encode("latin-1", "ignore") for text in texts))
    yield Span(start, blob.size)


def _read_legacy_torch(blob: Blob) -> ParsedModel:
    """Parse five pickles and measure the storages that follow them."""
    parser = PickleParser(blob)
    for _ in range(3):  # the magic number, the protocol version and the platform
        parser.parse_pickle()
    with suppress(FormatError, TypeError, ValueError, AttributeError):
        parser.parse_pickle()  # the object
        parser.parse_pickle()  # the keys of its storages
        storage_types, element_counts = {}, {}
        for _, storage_type, key, _, element_count, *_ in parser.persistent_ids:
            storage_types[str(key)], element_counts[str(key)] = storage_type, int(element_count)
        data_size = sum(8 + count * _get_item_size(storage_types[key]) for key, count in element_counts.items())
        return ParsedModel.from_tensors("pytorch", parser.cursor.offset + data_size, list(element_counts.values()))
    return ParsedModel("pytorch", blob.size)


def _get_item_size(storage_type: str) -> int:
    return _TORCH_ITEM_SIZES.get(storage_type.rpartition(".")[2].removesuffix("Storage"), 1)


SIGNATURES = [Signature(read_pickle), Signature(read_pickle, magics=_MAGICS)]
