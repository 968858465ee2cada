"""Loading the language models that a plan names besides the target: reference models and students."""

from dataclasses import replace

from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.config import LanguageConfig, get_short_name
from modelassay.models.huggingface.loading import load_language_model
from modelassay.models.huggingface.model import LanguageModel
from modelassay.models.huggingface.tuning import FineTuner
from modelassay.training.config import RecipeConfig


def load_baselines(
    config: LanguageConfig, recipe: RecipeConfig | None, options: LoadOptions, *, has_prompts: bool
) -> dict[str, LanguageModel]:
    """Return the reference models that need no training, by the name of their attack."""
    baselines = {}
    if config.reference is not None:
        baselines["reference"] = load_language_model(
            config.reference, options, role="language.reference", has_prompts=has_prompts
        )
    if recipe and recipe.start is not None:
        baselines["pretrained"] = load_language_model(
            recipe.start, options, role="recipe.start", has_prompts=has_prompts
        )
    return baselines


def load_student_trainers(
    config: LanguageConfig, recipe: RecipeConfig | None, options: LoadOptions, *, has_prompts: bool
) -> dict[str, FineTuner]:
    """Return a trainer for each of `config.students`, by display name. The default is the target's base model."""
    sources = config.students
    if not sources and recipe and recipe.start is not None:
        sources = (recipe.start,)
    students: dict[str, FineTuner] = {}
    for number, source in enumerate(sources, start=1):
        model = load_language_model(source, options, role="a student", has_prompts=has_prompts)
        if model.prompt_tokenizer.is_causal:  # it must see where the prompt ends
            model = replace(model, prompt_tokenizer=replace(model.prompt_tokenizer, separator="\n"))
        name = get_short_name(source) or model.description
        students[f"{name} ({number})" if name in students else name] = FineTuner(model, config.distillation.to_recipe())
    return students
