"""Heuristics for suspected findings: numbers that look like weights, and opaque data next to an inference runtime."""

import re
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from modelassay.scanner.blob import Blob
from modelassay.scanner.containers.unsupported import EXECUTABLE_MAGICS
from modelassay.scanner.readers import Span

MIN_WEIGHT_RUN_SIZE = 128 * 1024

_MIN_OPAQUE_SIZE = 64 * 1024
_MIN_OPAQUE_ENTROPY = 7.0  # bits per byte
_SAMPLE_STRIDE = 16 * 1024
_SAMPLE_SIZE = 1024
_PADDED_SAMPLE_SIZE = _SAMPLE_SIZE + 4  # to try each alignment
_SAMPLES_PER_BATCH = 1024

RUNTIME_SYMBOLS = (
    *(b"OrtGetApiBase", b"_OrtCreateSession", b"TfLiteInterpreterCreate", b"TfLiteModelCreate", b"N6tflite"),
    *(b"/tensorflow/lite/", b"N4ncnn3Net", b"N3MNN11Interpreter", b"N10executorch", b"N5torch3jit", b"N6paddle"),
    *(b"ggml_graph_compute", b"_OBJC_CLASS_$_MLModel", b"XGBoosterPredict", b"LGBM_BoosterPredict"),
)
_RUNTIME_FILE_NAME = re.compile(
    r"(?:onnxruntime|tensorflow|tflite|litert|ncnn|mnn|executorch|pytorch|libtorch|paddle|ggml|llama|whisper|mediapipe)"
    r"[^/]*(?:\.(?:so[.\d]*|dylib|dll|wasm|node|aar)|\.framework/[^/.]+)$|(?:^|/)(?:ort|tf)[\w.-]*\.(?:wasm|min\.js)$",
    re.IGNORECASE,
)
_KNOWN_FILE_HEADER = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|OggS|fLaC|ID3|\xff[\xf1-\xfb]|....ftyp|\x1aE\xdf\xa3|wOF[F2]|OTTO|ttcf|\0\x01\0\0\0"
    rb"|%PDF|II\*\0|MM\0\*|icns|\0\0\x01\0|\xabKTX|DDS |BOMStore|caff|FORM|glTF|dex\n|\0asm|!<arch>|PAR1|PACK|\xfftOc"
    rb"|\x05\0\0\0[\0-\2]\0\0\0|DAF/|SQLite|\x30\x82|\xfe\xed\xfe\xed|\0\0\0\x0cjP|\x76\x2f\x31\x01",
    re.DOTALL,
)
_MODEL_NAME = re.compile(r"(?:model|weight|coef)[^/]*\.(?:npy|npz[.\w]*!/[^/]+)$", re.IGNORECASE)
_FLOAT_ARRAY_HEADER = re.compile(rb"\x93NUMPY.{4,6}\{'descr': '[<>]f", re.DOTALL)


def is_runtime_path(path: str) -> bool:
    """Return whether `path` has the file name of an inference runtime's library."""
    return bool(_RUNTIME_FILE_NAME.search(path[-120:]))


def is_opaque(blob: Blob) -> bool:
    """Return whether `blob` has no known type and high entropy, like encrypted, obfuscated or quantized weights."""
    if blob.size < _MIN_OPAQUE_SIZE or blob.has_prefix(EXECUTABLE_MAGICS):
        return False
    if _KNOWN_FILE_HEADER.match(blob.read_up_to(0, 16)):
        return False
    sample = b"".join(blob.read_up_to(blob.size * index // 16, 4096) for index in range(16))
    frequencies = np.bincount(np.frombuffer(sample, np.uint8)) / len(sample)
    return bool(-(frequencies * np.log2(frequencies + 1e-12)).sum() >= _MIN_OPAQUE_ENTROPY)


def is_named_weight_array(blob: Blob, path: str) -> bool:
    """Return whether `blob` is a large NumPy array of floats with a model's file name.

    This finds tables of counts or log-probabilities, whose values do not look like weights.
    """
    if blob.size < MIN_WEIGHT_RUN_SIZE:
        return False
    return bool(_MODEL_NAME.search(path[-200:]) and _FLOAT_ARRAY_HEADER.match(blob.read_up_to(0, 32)))


def find_weight_run(blob: Blob, *, is_executable: bool) -> Span | None:
    """Return the span from the first to the last long run of plausible weights, from one sample every 16 KiB.

    Args:
        blob: The bytes to search.
        is_executable: Whether they are in an executable. The run must then be twice as long, because video codecs
            embed small networks of their own.
    """
    min_size = 2 * MIN_WEIGHT_RUN_SIZE if is_executable else MIN_WEIGHT_RUN_SIZE
    if blob.size < min_size or blob.has_prefix(b"WAVEfmt ", 8):
        return None
    sample_offsets = range(0, blob.size - _PADDED_SAMPLE_SIZE + 1, _SAMPLE_STRIDE)
    is_plausible = np.concatenate(
        [
            _classify_samples(b"".join(blob.read_up_to(offset, _PADDED_SAMPLE_SIZE) for offset in batch))
            for batch in batched(sample_offsets, _SAMPLES_PER_BATCH, strict=False)
        ]
    )
    run_length = min_size // _SAMPLE_STRIDE
    run_starts = np.flatnonzero(np.convolve(is_plausible, np.ones(run_length), "valid") >= run_length - 1)
    if not len(run_starts):
        return None
    start, end = int(run_starts[0]) * _SAMPLE_STRIDE, (int(run_starts[-1]) + run_length) * _SAMPLE_STRIDE
    return Span(0, blob.size) if end - start >= blob.size - 3 * _SAMPLE_STRIDE else Span(start, min(end, blob.size))


def detect_float_weights(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Return, for each row of `values`, whether it looks like weights.

    Weights are small, varied, of one scale around zero, and uncorrelated with their neighbors, unlike signals and
    lookup tables.
    """
    with np.errstate(all="ignore"):
        values = values.astype(np.float64)
        magnitudes = np.sort(abs(values), axis=1)
        count = magnitudes.shape[1]
        lower_quartile, median = magnitudes[:, count // 4], magnitudes[:, count // 2]
        percentile_98 = magnitudes[:, -count // 50]
        is_varied = (np.diff(magnitudes, axis=1) > 0).mean(axis=1) > 0.25
        is_in_range = (median > 1e-4) & (percentile_98 < 8)
        has_one_scale = (percentile_98 < 60 * median) & (percentile_98 > 1.6 * median) & (lower_quartile > median / 12)
        return np.asarray(is_in_range & has_one_scale & is_varied & (_compute_max_autocorrelation(values) < 0.8))


def _classify_samples(samples: bytes) -> NDArray[np.bool_]:
    """Return, for each concatenated sample, whether it looks like 32-, 16- or 8-bit weights at any alignment."""
    rows = np.frombuffer(samples, np.uint8).reshape(-1, _PADDED_SAMPLE_SIZE)
    is_plausible = _detect_quantized_weights(rows[:, :_SAMPLE_SIZE].view(np.int8))
    is_plausible |= _detect_quantized_weights((rows[:, :_SAMPLE_SIZE] ^ 0x80).view(np.int8))  # uint8 around 128
    for item_size in (4, 2):
        for shift in range(item_size):
            # Filter cheaply by each float's most significant byte, which has its sign and most of its exponent.
            high_bytes = rows[:, shift + item_size - 1 : shift + _SAMPLE_SIZE : item_size]
            negative_fraction = (high_bytes >= 0x80).mean(axis=1)
            large_fraction = ((high_bytes & 0x7F) > 0x48).mean(axis=1)
            row_indices = np.flatnonzero((abs(negative_fraction - 0.5) < 0.3) & (large_fraction < 0.02))
            if not len(row_indices):
                continue
            aligned_rows = np.ascontiguousarray(rows[row_indices, shift : shift + _SAMPLE_SIZE])
            is_plausible[row_indices] |= detect_float_weights(aligned_rows.view(f"<f{item_size}"))
            if item_size == 2:
                bfloat16_values = (aligned_rows.view("<u2").astype("<u4") << 16).view("<f4")
                is_plausible[row_indices] |= detect_float_weights(bfloat16_values)
    return is_plausible


def _detect_quantized_weights(values: NDArray[np.int8]) -> NDArray[np.bool_]:
    """Return, for each row, whether it is bell-shaped around zero without the periodicity of wider numbers."""
    mask = np.asarray((abs((values < 0).mean(axis=1) - 0.47) < 0.12) & ((values == 0).mean(axis=1) < 0.2))
    centered_rows = values[mask].astype(np.float32)
    mean_magnitudes = abs(centered_rows).reshape(-1, _SAMPLE_SIZE // 4, 4).mean(axis=1)  # by byte index modulo 4
    min_magnitude, max_magnitude = mean_magnitudes.min(axis=1), mean_magnitudes.max(axis=1)
    has_one_scale = (max_magnitude < 1.5 * min_magnitude) & (min_magnitude > 2) & (max_magnitude < 42)
    mask[mask] = has_one_scale & (_compute_max_autocorrelation(centered_rows) < 0.5)
    return mask


def _compute_max_autocorrelation(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return each row's largest absolute, uncentered autocorrelation at lags 1 to 4."""
    products = [abs(np.einsum("ij,ij->i", values[:, lag:], values[:, : values.shape[1] - lag])) for lag in range(5)]
    return np.asarray(np.max(products[1:], axis=0) / products[0])
