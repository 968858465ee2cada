"""Perturbations stay within the budget, and the budget follows the plan."""

from difflib import SequenceMatcher

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit
from threat_support import (
    fit_image_model,
    fit_text_model,
    flatten_images,
    generate_images,
    generate_messages,
    load_test_inputs,
)

from modelassay import InputError
from modelassay.checks.evasion.budget import build_perturbation_budget
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.evasion.random_search import run_random_search
from modelassay.checks.evasion.spaces.categorical import CategoricalSpace
from modelassay.checks.evasion.state import AttackState

FEW_EXAMPLES = settings(max_examples=12)
SEEDS = st.integers(0, 2**32)


def iter_perturbed_features(target, members, seed, **config):
    """Yield (original, perturbed) features after a short search, then after a far too large numeric perturbation."""
    records, rng = members.select_rows(np.arange(40)), np.random.default_rng(seed)
    budget = build_perturbation_budget(members, EvasionConfig(**config))
    state = AttackState(target, records, budget.spaces)
    run_random_search(state, rng, query_budget=24, candidates_per_round=4)
    yield records.features, state.apply_perturbations(np.arange(40), state.perturbations).features
    if space := budget.numeric_space:
        yield (
            records.features,
            space.apply_perturbation(records, rng.normal(0, 9, state.perturbations[0].shape)).features,
        )


@pytest.fixture(scope="module")
def table_inputs():
    members = pd.get_dummies(generate_people(200, 1), columns=["branch"], dtype=int)
    return load_test_inputs(fit_on_table(build_pipeline(build_forest(3)), members), members)


@pytest.fixture(scope="module")
def image_members():
    images = generate_images(50, 1)
    return load_test_inputs(fit_image_model(*images), images)[1]


@FEW_EXAMPLES
@given(SEEDS, st.floats(0.02, 1), st.integers(0, 3), st.sets(st.sampled_from(["age", "income", "sex", "branch"])))
def test_perturbed_rows_are_within_budget(table_inputs, seed, epsilon, max_category_changes, fixed_names):
    target, members = table_inputs
    features, numeric_columns = members.features, ["age", "income", "score"]
    categorical_columns = ["region", "job", "sex"]
    one_hot_columns = [name for name in features if name.startswith("branch")]
    minima, maxima = features[numeric_columns].min(), features[numeric_columns].max()
    minima["score"], maxima["score"] = -1, 1
    config = {"categories": max_category_changes, "fixed": list(fixed_names), "ranges": {"score": (-1, 1)}}
    for original, perturbed in iter_perturbed_features(target, members, seed, epsilon=epsilon, **config):
        old_values, new_values = original[numeric_columns], perturbed[numeric_columns]
        assert perturbed.dtypes.equals(original.dtypes)
        assert new_values.isna().equals(old_values.isna())
        assert not ((new_values - old_values).abs() > epsilon * (maxima - minima) + 1e-5).any(axis=None)
        assert not ((new_values < minima) & (new_values < old_values)).any(axis=None)
        assert not ((new_values > maxima) & (new_values > old_values)).any(axis=None)
        is_changed = (perturbed != original) & ~(perturbed.isna() & original.isna())
        assert not is_changed[[name for name in features if name.split("_")[0] in fixed_names]].any(axis=None)
        category_changes = is_changed[categorical_columns].sum(axis=1) + is_changed[one_hot_columns].any(axis=1)
        assert category_changes.max() <= max_category_changes
        assert all(perturbed[name].dropna().isin(features[name]).all() for name in categorical_columns)
        assert (perturbed[one_hot_columns].sum(axis=1) == 1).all()


@FEW_EXAMPLES
@given(SEEDS, st.floats(0.01, 1), st.sampled_from(["linf", "l2"]), st.sampled_from([np.uint8, np.float32]))
def test_perturbed_images_are_within_budget(seed, epsilon, norm, dtype):
    images, labels = generate_images(60, 1, (3, 5, 5))
    inputs = load_test_inputs(fit_image_model(images, labels), (images.astype(dtype), labels))
    for original, perturbed in iter_perturbed_features(*inputs, seed, epsilon=epsilon, norm=norm):
        distances = np.linalg.norm(perturbed.astype(float) - original, {"linf": np.inf, "l2": 2}[norm], axis=1)
        assert perturbed.dtype == original.dtype
        assert 0 <= perturbed.min() <= perturbed.max() <= 255
        assert distances.max() <= 255 * epsilon + 1e-3


@FEW_EXAMPLES
@given(SEEDS, st.integers(1, 4))
def test_perturbed_texts_are_within_budget(seed, max_edit_count):
    members = generate_messages(60, 1)
    members.loc[:2, "text"] = ["", " \n", "é"]
    inputs = load_test_inputs(fit_text_model(members), members)
    [(original, perturbed)] = iter_perturbed_features(*inputs, seed, words=max_edit_count)
    for old_words, new_words in zip(original["text"].str.split(), perturbed["text"].str.split(), strict=True):
        common_count = sum(block.size for block in SequenceMatcher(None, old_words, new_words).get_matching_blocks())
        assert max(len(old_words), len(new_words)) - common_count <= max_edit_count


def test_constant_pixels_of_flattened_images_can_be_perturbed():
    images, labels = generate_images(80, 1)
    pixels = flatten_images(images)
    pixels[:, 60:] = 0
    _, members = load_test_inputs(LogisticRegression().fit(pixels, labels), (pixels, labels))
    assert build_perturbation_budget(members, EvasionConfig()).numeric_space.epsilons.tolist() == [8 / 255] * 64


def test_64_mostly_one_hot_columns_are_not_detected_as_image():
    features = np.hstack([np.random.default_rng(0).random((300, 4)), np.eye(60)[np.arange(300) % 60]])
    labels = np.arange(300) % 2
    _, members = load_test_inputs(LogisticRegression().fit(features, labels), (features, labels))
    assert build_perturbation_budget(members, EvasionConfig()).spaces[1].description == "1 of 1 categories switched"


def test_fixing_one_indicator_column_leaves_rest_of_its_group_free(table_inputs):
    _, members = table_inputs
    one_hot_columns = [name for name in members.features if name.startswith("branch")]
    fixed_column, free_column, *_ = one_hot_columns
    budget = build_perturbation_budget(members, EvasionConfig(fixed=[fixed_column], categories=9))
    [space] = [space for space in budget.spaces if isinstance(space, CategoricalSpace)]
    perturbed = space.apply_perturbation(members, np.zeros_like(space.create_identity(len(members)))).features
    assert perturbed[fixed_column].equals(members.features[fixed_column])
    assert not perturbed[free_column].equals(members.features[free_column])
    assert (perturbed[one_hot_columns].sum(axis=1) == 1).all()


def test_integer_pixels_use_nearly_all_of_small_l2_budget(image_members):
    space = build_perturbation_budget(image_members, EvasionConfig(norm="l2", epsilon=0.02)).numeric_space
    perturbed = space.apply_perturbation(image_members, np.random.default_rng(0).normal(size=(50, 64)))
    relative_lengths = np.linalg.norm(perturbed.features - space.get_values(image_members), axis=1) / (0.02 * 255)
    assert 0.9 < relative_lengths.min() <= relative_lengths.max() <= 1


def test_pixel_range_on_another_scale_is_rejected(image_members):
    with pytest.raises(InputError, match="pixels range from 0 to 255"):
        build_perturbation_budget(image_members, EvasionConfig(pixel_range=(0, 1)))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"fixed": ["agee"]}, "Did you mean 'age'"),
        ({"epsilon": 8}, "epsilon is 8, but must be a fraction of the range"),
        ({"norm": "l2"}, "requires epsilon"),
        ({"reach": {"job": 1}}, "not a numeric column"),
        ({"ranges": {"age": [9, 1]}}, "minimum, maximum"),
        ({"epsilon": 0, "categories": 0}, "allows no change"),
        ({"attacked_class": "maybe"}, "not one of the model's classes"),
        ({"pixel_range": [0, 1]}, "is for images"),
    ],
)
def test_invalid_budget_raises_input_error(leaky, config, message):
    with pytest.raises(InputError, match=message):
        run_audit(leaky.model, leaky.members, leaky.non_members, only="evasion", evasion=config)
