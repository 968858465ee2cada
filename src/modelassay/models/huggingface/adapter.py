"""The adapter for Hugging Face language models."""

from typing import Any, override

from modelassay.core.extras import require_extra
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.huggingface.config import is_hub_name
from modelassay.models.huggingface.files import has_config


class HuggingFaceAdapter(ModelAdapter):
    """Loads a `save_pretrained` directory, a hub name, a pair `(model, tokenizer)` or a pipeline."""

    name = "huggingface"
    order = 90  # before torch, since its networks are torch modules

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.path:
            return has_config(source.path) or is_hub_name(source.path.as_posix())
        network, _ = split_network_and_tokenizer(source.model)
        return is_generative_network(network)

    @override
    def is_language_model(self, source: ModelSource) -> bool:
        return True

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target:
        require_language_extra()
        from modelassay.models.huggingface.loading import load_language_model
        from modelassay.models.huggingface.tuning import FineTunerFactory
        from modelassay.models.torch.weights import ModuleWeights

        model = load_language_model(source.path or source.model, options, role="the model")
        return Target(
            predictor=model,
            output_type="text and its likelihood",
            description=model.description,
            libraries=("torch", "transformers"),
            model_object=model.network,
            capabilities=(ModuleWeights(model.network), FineTunerFactory()),
        )


def require_language_extra() -> None:
    """Raise InputError unless torch and transformers are installed."""
    require_extra("lm", "A language model's audit", "torch", "transformers")


def split_network_and_tokenizer(model: Any) -> tuple[Any, Any]:
    """Return the network and the tokenizer of a pair or a pipeline; for any other object, itself and None."""
    if isinstance(model, tuple | list) and len(model) == 2:
        return model[0], model[1]
    if hasattr(model, "model") and hasattr(model, "tokenizer"):
        return model.model, model.tokenizer
    return model, None


def is_generative_network(network: Any) -> bool:
    """Return whether `network` has the interface of a transformers model that generates text."""
    return hasattr(network, "generate") and hasattr(network, "config")
