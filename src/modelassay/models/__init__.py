"""The audited model behind one interface, with an adapter package for each library.

The names here are all that an adapter in another package needs. docs/contributing.md shows a complete one. They are
imported on first use.
"""

from typing import TYPE_CHECKING

from modelassay.core.lazy_imports import build_lazy_getattr

if TYPE_CHECKING:
    from modelassay.data.records import Records
    from modelassay.data.schema import Column, Schema
    from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
    from modelassay.models.black_box import BlackBox
    from modelassay.models.capabilities import Differentiable, TextGenerator, TokenScorer, TrainerFactory, WeightSource
    from modelassay.models.introspection import is_instance_by_name
    from modelassay.models.registry import load_target
    from modelassay.models.user_trainer import build_user_trainer
    from modelassay.training.base import Predictor, PrivateTrainer, RegularizableTrainer, Trainer, TunableTrainer
    from modelassay.training.cache import compute_digest
    from modelassay.training.resources import Resources
    from modelassay.training.weighting import SampleWeightTrainer, Weighting

_NAMES_BY_MODULE = {
    "data.records": ("Records",),
    "data.schema": ("Column", "Schema"),
    "models.base": ("LoadOptions", "ModelAdapter", "ModelSource", "Target"),
    "models.black_box": ("BlackBox",),
    "models.capabilities": ("Differentiable", "TextGenerator", "TokenScorer", "TrainerFactory", "WeightSource"),
    "models.introspection": ("is_instance_by_name",),
    "models.registry": ("load_target",),
    "models.user_trainer": ("build_user_trainer",),
    "training.base": ("Predictor", "PrivateTrainer", "RegularizableTrainer", "Trainer", "TunableTrainer"),
    "training.cache": ("compute_digest",),
    "training.resources": ("Resources",),
    "training.weighting": ("SampleWeightTrainer", "Weighting"),
}

__all__ = [
    "BlackBox",
    "Column",
    "Differentiable",
    "LoadOptions",
    "ModelAdapter",
    "ModelSource",
    "Predictor",
    "PrivateTrainer",
    "Records",
    "RegularizableTrainer",
    "Resources",
    "SampleWeightTrainer",
    "Schema",
    "Target",
    "TextGenerator",
    "TokenScorer",
    "Trainer",
    "TrainerFactory",
    "TunableTrainer",
    "WeightSource",
    "Weighting",
    "build_user_trainer",
    "compute_digest",
    "is_instance_by_name",
    "load_target",
]

__getattr__ = build_lazy_getattr(__name__, _NAMES_BY_MODULE)
