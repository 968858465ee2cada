"""Byte strings that identify a saved copy of a booster."""

from typing import Any

_MARKER_SIZE = 80


def list_booster_markers(booster: Any) -> list[bytes]:
    """Return a part of the middle tree as it appears in each of the library's file formats."""
    if hasattr(booster, "model_to_string"):
        key, serializations = b"leaf_value=", [booster.model_to_string().encode()]
    else:
        key, serializations = b"loss_changes", [bytes(booster.save_raw(raw_format)) for raw_format in ("json", "ubj")]
    tree_lists = (content.split(key) for content in serializations)
    return [key + trees[(len(trees) + 1) // 2][:_MARKER_SIZE] for trees in tree_lists if len(trees) > 1]
