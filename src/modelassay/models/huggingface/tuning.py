"""Fine-tuning language models: reference models by the target's recipe, and an attacker's students."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from uuid import uuid4

import torch
from torch.nn.functional import cross_entropy

from modelassay.core.errors import IncompleteError, InputError, format_exception
from modelassay.data.records import Records
from modelassay.data.texts import get_prompts, get_texts
from modelassay.models.base import LoadOptions, Target
from modelassay.models.capabilities import RelatedModels
from modelassay.models.huggingface.loading import load_language_model
from modelassay.models.huggingface.model import LanguageModel
from modelassay.models.huggingface.tokens import IGNORE_INDEX
from modelassay.models.torch.loops import train_module
from modelassay.models.user_trainer import load_training_function
from modelassay.training.base import Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.config import RecipeConfig
from modelassay.training.resources import Resources
from modelassay.training.seeding import seed_global_generators

_FINE_TUNING_RESOURCES = Resources(seconds_per_cell=1e-3)


@dataclass(frozen=True)
class FineTuner:
    """Fine-tunes all the weights of a copy of the base model `start`, by `recipe`."""

    base_model: LanguageModel
    recipe: RecipeConfig
    resources = _FINE_TUNING_RESOURCES

    @property
    def digest(self) -> str:
        """A digest of the base model's weights, config and tokenizer, and of the recipe."""
        tokenizer = self.base_model.prompt_tokenizer.tokenizer
        chat_template = self.base_model.uses_chat_template and tokenizer.chat_template
        return compute_digest(
            self.base_model.digest,
            self.base_model.network.config.to_json_string(),
            repr((sorted(tokenizer.get_vocab().items()), chat_template)),
            self.recipe.model_dump_json(exclude={"start"}),
        )

    def fit(self, records: Records, seed: int) -> LanguageModel:
        """Return the fine-tuned model. A response to a prompt ends with the EOS token, so that it learns to stop."""
        examples = [
            self.base_model.prompt_tokenizer.encode_example(prompt, text, add_eos=bool(prompt))
            for prompt, text in zip(get_prompts(records), get_texts(records), strict=True)
        ]
        model = replace(self.base_model, network=deepcopy(self.base_model.network).float().requires_grad_())

        def compute_loss(_: torch.nn.Module, batch: torch.Tensor) -> torch.Tensor:
            logits, labels = model.compute_token_logits([examples[index] for index in batch.tolist()])
            smoothing = self.recipe.label_smoothing
            return cross_entropy(
                logits.flatten(0, 1), labels.flatten(), ignore_index=IGNORE_INDEX, label_smoothing=smoothing
            )

        try:
            with seed_global_generators(seed), torch.enable_grad(), model.use_threads():
                train_module(model.network, compute_loss, training_sizes=[len(examples)], recipe=self.recipe, seed=seed)
        except RuntimeError as error:  # usually out of memory
            raise IncompleteError(
                f"Fine-tuning failed ({format_exception(error)}). "
                f"Lower batch_size from {self.recipe.batch_size}, or lower language.max_tokens."
            ) from error
        model.network.zero_grad()
        return model


@dataclass(frozen=True, kw_only=True)
class UserFineTuner:
    """Calls `train(texts)`, or `train(prompts, texts)`, which returns a newly fine-tuned model in any loadable form."""

    train: Callable[..., object]
    audited_model: LanguageModel
    options: LoadOptions
    digest: str
    resources = _FINE_TUNING_RESOURCES

    def fit(self, records: Records, seed: int) -> LanguageModel:
        """Call the function with the global random generators seeded, and load its result."""
        has_prompts = self.audited_model.has_prompts
        arguments = (get_prompts(records), get_texts(records)) if has_prompts else (get_texts(records),)
        with seed_global_generators(seed), self.audited_model.use_threads():
            model = load_language_model(
                self.train(*arguments), self.options, role="the result of recipe.train", has_prompts=has_prompts
            )
        if model.network is self.audited_model.network:
            raise InputError("recipe.train must fine-tune a new copy of the base model, not the audited model.")
        return model


class FineTunerFactory:
    """The `TrainerFactory` of a language model."""

    def build_trainer(
        self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions
    ) -> Trainer[LanguageModel]:
        """Return the trainer for `recipe`; raise InputError if the recipe is incomplete."""
        if recipe.train is not None:
            train, source_digest = load_training_function(recipe.train, options)
            audited_model = target.require_capability(LanguageModel)
            digest = source_digest or uuid4().hex  # a function in memory may depend on anything
            return UserFineTuner(train=train, audited_model=audited_model, options=options, digest=digest)
        base_model = target.require_capability(RelatedModels).baselines.get("pretrained")
        is_complete = recipe.epochs and {"batch_size", "learning_rate"} <= recipe.model_fields_set
        if not isinstance(base_model, LanguageModel) or not is_complete:
            raise InputError(
                "A language model's recipe needs start (the model before fine-tuning), epochs, batch_size and "
                "learning_rate. Set these, or set recipe.train."
            )
        if recipe.epsilon:
            raise InputError(
                "recipe.epsilon is not supported for a language model. Pass the DP training function as recipe.train."
            )
        return FineTuner(base_model, recipe)
