"""Rendering reconstructions as a private file. They may resemble real records, so they never enter a report."""

import io

import numpy as np
import pandas as pd
from PIL import Image

from modelassay.checks.inversion.result import IMAGE_FILE, TABLE_FILE
from modelassay.core.arrays import Floats
from modelassay.data.records import Records
from modelassay.reporting.spreadsheets import render_csv

_TILE_HEIGHT_PIXELS = 84
_MAX_RENDERED_CLASSES = 100


def render_reconstructions(records: Records) -> dict[str, bytes]:
    """Return one file's content by its name: a PNG grid with a row for each class for images, and otherwise a CSV."""
    if (images := _to_channels_last(records)) is None:
        return {TABLE_FILE: _render_table(records)}
    pixels = (255 * (images - images.min()) / (np.ptp(images) or 1)).astype(np.uint8)
    rows = [np.hstack(list(pixels[records.labels == label])) for label in np.unique(records.labels)]
    grid = np.vstack(rows[:_MAX_RENDERED_CLASSES])
    image, buffer = Image.fromarray(grid[..., 0] if grid.shape[-1] == 1 else grid), io.BytesIO()
    zoom = max(1, _TILE_HEIGHT_PIXELS // images.shape[1])
    image.resize((zoom * image.width, zoom * image.height), Image.Resampling.NEAREST).save(buffer, "PNG")
    return {IMAGE_FILE: buffer.getvalue()}


def _render_table(records: Records) -> bytes:
    features = records.features
    table = features if isinstance(features, pd.DataFrame) else pd.DataFrame(records.to_json_rows())
    classes = pd.Series(np.array(records.spec.classes)[records.labels], name="reconstructed class")
    return render_csv(pd.concat([classes, table], axis=1))


def _to_channels_last(records: Records) -> Floats | None:
    """Return shape (record_count, height, width, 1 or 3), or None unless the records are grayscale or RGB images."""
    if records.spec.layout != "image":
        return None
    images = np.asarray(records.features, dtype=np.float64).reshape(len(records), *records.spec.shape)
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[1] in (1, 3):
        return np.moveaxis(images, 1, -1)
    return images if images.ndim == 4 and images.shape[-1] in (1, 3) else None
