from tiny_classifiers import build_image_classifier, generate_images, train_on_images

from modelassay.testing import assert_adapter_contract


def test_text_classifier_meets_the_contract(text_run):
    recipe = {**text_run.recipe, "epochs": 2}
    target = assert_adapter_contract(
        "huggingface_classifier", text_run.directory, text_run.members, text_run.non_members, recipe=recipe
    )
    assert target.trainer is not None


def test_image_classifier_meets_the_contract(tmp_path):
    members, non_members = generate_images(30, 1), generate_images(30, 2)
    train_on_images(build_image_classifier(), *members, tmp_path, num_train_epochs=6).save_model()
    target = assert_adapter_contract("huggingface_classifier", tmp_path, members, non_members)
    assert target.trainer is not None
