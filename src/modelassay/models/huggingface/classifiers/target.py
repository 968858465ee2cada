"""A loaded classifier as the model under audit."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self, override

import numpy as np
from scipy.optimize import linear_sum_assignment

from modelassay.data.records import Records
from modelassay.data.schema import Schema
from modelassay.models.base import LoadedModel, LoadOptions, Target
from modelassay.models.black_box import BlackBox, BlackBoxPredictor, sample_evenly
from modelassay.models.capabilities import OutputType
from modelassay.models.huggingface.classifiers.capabilities import TokenizedInput
from modelassay.models.huggingface.classifiers.images import ImageClassifier
from modelassay.models.huggingface.classifiers.loading import LoadedClassifier
from modelassay.models.huggingface.classifiers.modules import ClassifierModule, get_classifier_module
from modelassay.models.huggingface.classifiers.sources import is_peft_model, unwrap_network
from modelassay.models.huggingface.classifiers.texts import SequenceClassifier
from modelassay.models.huggingface.classifiers.trainer import ClassifierTrainerFactory
from modelassay.models.outputs import Classes
from modelassay.models.torch.cloning import clone_module
from modelassay.models.torch.predictor import ModuleQuery
from modelassay.models.torch.stacking import count_parameters
from modelassay.models.torch.tensors import select_device
from modelassay.models.torch.weights import ModuleWeights

_MIN_ORDER_RECORDS, _ORDER_RECORDS_PER_CLASS = 100, 10
_MIN_ORDER_GAIN = 0.1
"""The accuracy that another order of the outputs must add, to replace the sorted order of the classes."""


def build_classifier_target(classifier: LoadedClassifier, options: LoadOptions) -> Target | BlackBox:
    """Return the black box that queries a copy of the classifier, or the target if it declares a regression head."""
    config, device = unwrap_network(classifier.network).config, select_device()
    module = _wrap_network(classifier, options).to(device).eval()
    class_names = _get_class_names(config)
    output_names = tuple(map(str, class_names or ())) if config.problem_type == "multi_label_classification" else ()
    input_capability = TokenizedInput(output_names) if classifier.modality == "text" else module.preprocessor
    black_box = _ClassifierBlackBox(
        query=ModuleQuery(module, device),
        declared_classes=class_names,
        description=_describe_classifier(classifier),
        schema=Schema(layout="text" if classifier.modality == "text" else None),
        libraries=("torch", "transformers"),
        model_object=classifier.network,
        capabilities=(ModuleWeights(classifier.network), ClassifierTrainerFactory(classifier), input_capability),
        parameter_count=count_parameters(classifier.network),
    )
    return black_box.build_declared_target(is_regressor=True) if config.problem_type == "regression" else black_box


@dataclass(frozen=True, kw_only=True)
class _ClassifierBlackBox(BlackBox):
    query: ModuleQuery

    @override
    def select_output(self, members: Records) -> Self:
        """Match the outputs to string labels that the model does not name, whose codes may be in any order."""
        classes, module = members.spec.classes or (), get_classifier_module(self.query)
        if not classes or not isinstance(classes[0], str) or classes == self.declared_classes:
            return self
        sample = sample_evenly(members, max(_MIN_ORDER_RECORDS, _ORDER_RECORDS_PER_CLASS * len(classes)))
        logits = self.query_outputs(sample).to_numpy()
        if logits.shape[1] != len(classes):
            return self
        confusion = np.zeros((len(classes), len(classes)))
        np.add.at(confusion, (sample.labels, logits.argmax(axis=1)), 1 / len(sample))
        class_indices, output_indices = linear_sum_assignment(confusion, maximize=True)
        if confusion[class_indices, output_indices].sum() < confusion.trace() + _MIN_ORDER_GAIN:
            return self
        reordered = module.with_network(module.network)
        reordered.class_order = output_indices.tolist()
        return replace(self, query=replace(self.query, module=reordered))

    @override
    def build_target(self, sample: Records) -> Target:
        target = self.build_declared_target(is_regressor=sample.spec.classes is None)
        if sample.spec.outputs:  # white-box attacks take the logits of one label
            return replace(target, predictor=BlackBoxPredictor(self.query, target.output_type))
        return target

    def build_declared_target(self, *, is_regressor: bool) -> Target:
        """Return the target, whose outputs are a regressor's values or else logits."""
        output_type: OutputType = "values" if is_regressor else "margins"
        predictor = get_classifier_module(self.query).build_predictor(self.query, output_type)
        shared_values = {field.name: getattr(self, field.name) for field in fields(LoadedModel)}
        return Target(predictor=predictor, output_type=output_type, **shared_values)


def _wrap_network(classifier: LoadedClassifier, options: LoadOptions) -> ClassifierModule:
    """Half precision is slow on a CPU, and its ties between scores would hide leakage."""
    network = clone_module(classifier.network).float()
    if classifier.modality == "image":
        return ImageClassifier(network, classifier.preprocessor)
    return SequenceClassifier(network, classifier.preprocessor, options.recipe.max_tokens if options.recipe else None)


def _get_class_names(config: Any) -> Classes:
    """Return the names in `id2label`; the indices if those are the defaults, such as `LABEL_0`, or not distinct."""
    if config.num_labels == 1:
        return None
    names = tuple(name for _, name in sorted(config.id2label.items()))
    return names if names[0] != "LABEL_0" and len(set(names)) == len(names) else tuple(range(len(names)))


def _describe_classifier(classifier: LoadedClassifier) -> str:
    description = type(unwrap_network(classifier.network)).__name__
    if is_peft_model(classifier.network):
        description += " with a PEFT adapter"
    if classifier.directory and classifier.directory.name.startswith("checkpoint-"):
        description += f" ({classifier.directory.name})"
    return description
