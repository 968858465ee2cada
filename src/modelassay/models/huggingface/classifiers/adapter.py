"""The adapter for Hugging Face sequence and image classifiers."""

from pathlib import Path
from typing import override

from modelassay.core.errors import InputError
from modelassay.core.extras import require_extra
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.huggingface.classifiers.sources import (
    get_directory_modality,
    get_network_modality,
    select_checkpoint,
    split_network_and_preprocessor,
)
from modelassay.models.huggingface.config import is_hub_name
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, CONFIG_FILE, download_files


class HuggingFaceClassifierAdapter(ModelAdapter):
    """Loads a classifier's directory or hub name, the model alone or with its preprocessor, a pipeline or a Trainer."""

    name = "huggingface_classifier"
    order = 80  # before the language models' adapter, which takes every other directory and hub name

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.is_text_generator or source.file:
            return False
        if source.path:
            return _is_classifier_path(source.path)
        network, _ = split_network_and_preprocessor(source.model)
        return get_network_modality(network) is not None

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target | BlackBox:
        require_extra("lm", "A Hugging Face classifier", "torch", "transformers")
        from modelassay.models.huggingface.classifiers.loading import load_classifier
        from modelassay.models.huggingface.classifiers.target import build_classifier_target

        return build_classifier_target(load_classifier(source.path or source.model, options), options)


def _is_classifier_path(path: Path) -> bool:
    try:
        if is_hub_name(name := path.as_posix()):
            path = download_files(name, (CONFIG_FILE, ADAPTER_CONFIG_FILE))
        return get_directory_modality(select_checkpoint(path)) is not None
    except (
        InputError,
        ValueError,
        TypeError,
    ):  # the language models' adapter reports a failed download or a corrupt file
        return False
