from types import SimpleNamespace

import pytest
from tiny_classifiers import generate_texts, load_base_classifier, save_base_model, train_on_texts


@pytest.fixture(scope="session")
def text_run(tmp_path_factory):
    """A Trainer run that memorized its members: its output directory has checkpoints and the final model."""
    base_directory, directory = save_base_model(tmp_path_factory.mktemp("base")), tmp_path_factory.mktemp("run")
    members, non_members = generate_texts(120, 1), generate_texts(120, 2)
    network = load_base_classifier(base_directory)
    trainer = train_on_texts(network, members["text"], members["label"], directory, save_strategy="steps", save_steps=8)
    trainer.save_model()
    return SimpleNamespace(
        trainer=trainer,
        network=network,
        tokenizer=trainer.processing_class,
        directory=directory,
        base_directory=base_directory,
        recipe={"start": str(base_directory)},
        members=members,
        non_members=non_members,
    )
