import zlib
from math import ceil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score
from soundness_support import get_inference_level
from support import get_diagnostic, run_audit
from tiny_language import RECIPE, WORDS, build_causal_model, build_encoder_decoder, generate_sentences, train_model

from modelassay import InputError

THRESHOLD_ATTACKS = ["loss", "zlib", "min_k"]


def audit_texts(*arguments, **config):
    return run_audit(*arguments, only="membership", **config)


def audit_memorized_texts(fixture, **config):
    return audit_texts(fixture.model, fixture.members, fixture.non_members, **config)


def audit_unseen_texts(fixture, **config):
    return audit_texts(fixture.model, generate_sentences(100, 8), generate_sentences(100, 9), **config)


def get_aucs(result):
    return {name: attack.auc.value for name, attack in result.membership.attacks.items()}


def test_every_attack_identifies_memorized_texts(memorizing_model):
    language, recipe = {"reference": memorizing_model.reference}, {"start": build_causal_model(), **RECIPE}
    result = audit_memorized_texts(memorizing_model, language=language, recipe=recipe)
    assert set(get_aucs(result)) == {*THRESHOLD_ATTACKS, "reference", "pretrained", "learned", "base", "lira"}
    assert min(get_aucs(result).values()) > 0.8
    assert result.membership.references == 6
    assert [diagnostic.name for diagnostic in result.self_checks if not diagnostic.passed] == []
    assert get_inference_level(result) == (0, "placed")
    assert "zq" not in result.to_html() + result.to_json() + result.record_risk.to_csv()


@pytest.mark.slow
def test_every_attack_is_at_chance_on_unseen_texts(memorizing_model):
    language, recipe = {"reference": memorizing_model.reference}, {"start": build_causal_model(), **RECIPE}
    result = audit_unseen_texts(memorizing_model, language=language, recipe=recipe)
    assert all(0.38 < auc < 0.62 for auc in get_aucs(result).values())
    assert result.membership.auc.low < 0.5 < result.membership.auc.high
    assert get_diagnostic(result, "expected leak").understates


def compute_expected_scores(fixture, text):
    """Return each attack's score for one text, computed without batching or padding."""
    (model, tokenizer), (reference_model, _) = fixture.model, fixture.reference
    token_ids = tokenizer(text, return_tensors="pt").input_ids
    with torch.no_grad():
        output = model.eval()(token_ids, labels=token_ids)
        reference_loss = reference_model.eval()(token_ids, labels=token_ids).loss.item()
    log_probabilities = log_softmax(output.logits[0, :-1].double().numpy(), axis=1)
    loss, token_count = output.loss.item(), len(log_probabilities)
    means = (np.exp(log_probabilities) * log_probabilities).sum(axis=1)
    variances = (np.exp(log_probabilities) * log_probabilities**2).sum(axis=1) - means**2
    z_scores = (log_probabilities[np.arange(token_count), token_ids[0, 1:]] - means) / np.sqrt(variances)
    return {
        "loss": -loss,
        "zlib": -loss * token_count / len(zlib.compress(text.encode())),
        "min_k": np.sort(z_scores)[: ceil(token_count / 5)].mean(),
        "reference": reference_loss - loss,
    }


def test_attacks_match_their_definitions_on_texts_of_many_lengths(memorizing_model):
    texts = [generate_sentences(1, seed, length=3 + seed % 20)[0] for seed in range(80)]
    expected_scores = pd.DataFrame([compute_expected_scores(memorizing_model, text) for text in texts])
    expected_aucs = {name: roc_auc_score(np.arange(80) < 40, scores) for name, scores in expected_scores.items()}
    language = {"reference": memorizing_model.reference}
    result = audit_texts(memorizing_model.model, texts[:40], texts[40:], language=language)
    assert get_aucs(result) == pytest.approx(expected_aucs)


@pytest.mark.slow
def test_encoder_decoder_leaks_only_its_training_pairs():
    members, non_members, unseen = (
        pd.DataFrame({"question": generate_sentences(60, seed, 4), "answer": generate_sentences(60, seed + 10, 6)})
        for seed in range(3)
    )
    model = train_model(build_encoder_decoder(), members["answer"], members["question"])
    config = {"label": "answer", "language": {"prompt": "question", "reference": build_encoder_decoder()}}
    assert min(get_aucs(audit_texts(model, members, non_members, **config)).values()) > 0.75
    assert all(0.35 < auc < 0.65 for auc in get_aucs(audit_texts(model, unseen, non_members, **config)).values())
    with pytest.raises(InputError, match=r"language\.prompt"):
        audit_texts(model, members, non_members, label="answer")


@pytest.mark.slow
def test_training_function_trains_the_reference_models(memorizing_model):
    result = audit_memorized_texts(memorizing_model, recipe=lambda texts: train_model(build_causal_model(), texts))
    assert get_aucs(result)["base"] > 0.9


def test_training_function_that_returns_the_target_is_rejected(memorizing_model):
    with pytest.raises(InputError, match="not the audited model"):
        audit_memorized_texts(memorizing_model, recipe=lambda texts: memorizing_model.model)


@pytest.mark.parametrize("is_target_the_reference", [False, True])
def test_metrics_without_a_reference_model_are_a_weaker_lower_bound(memorizing_model, is_target_the_reference):
    language = {"reference": memorizing_model.model if is_target_the_reference else None}
    result = audit_unseen_texts(memorizing_model, language=language)
    assert list(get_aucs(result)) == THRESHOLD_ATTACKS
    assert get_diagnostic(result, "references").understates
    assert "weaker lower bound" in str(result)
    assert "with no reference models, so the metrics are a weaker lower bound" in result.to_html()
    assert get_inference_level(result) == (0, "incomplete")


@pytest.mark.slow
def test_contaminated_reference_model_is_detected_and_does_not_lower_the_auc(memorizing_model):
    contaminated_model = train_model(build_causal_model(1), memorizing_model.members, epochs=24)
    result = audit_memorized_texts(memorizing_model, language={"reference": contaminated_model})
    assert get_diagnostic(result, "reference model").understates
    assert get_aucs(result)["reference"] < 0.6 < 0.9 < result.membership.auc.value


@pytest.mark.slow
def test_reference_model_with_a_much_higher_or_lower_loss_fails_the_diagnostic():
    members, non_members, other_texts = (generate_sentences(60, seed, words=WORDS[:8]) for seed in range(3))
    trained_model = train_model(build_causal_model(), other_texts)
    for model, reference_model, expected_message in [
        (trained_model, build_causal_model(), "less well"),
        (build_causal_model(), trained_model, "tokenizer"),
    ]:
        result = audit_texts(model, members, non_members, language={"reference": reference_model})
        diagnostic = get_diagnostic(result, "references")
        assert diagnostic.understates
        assert expected_message in diagnostic.message


@pytest.mark.slow
def test_target_passed_as_its_own_base_model_fails_the_diagnostics(memorizing_model):
    result = audit_memorized_texts(memorizing_model, recipe={**RECIPE, "start": memorizing_model.model, "epochs": 1})
    assert "the audited model itself" in get_diagnostic(result, "pretrained model").message
    assert get_diagnostic(result, "fresh references").understates
    assert result.membership.auc.value > 0.9


@pytest.mark.parametrize("has_reference", [False, True])
def test_swapped_splits_are_rejected(memorizing_model, has_reference):
    language = {"reference": memorizing_model.reference if has_reference else None}
    with pytest.raises(InputError, match="probably swapped"):
        audit_texts(memorizing_model.model, memorizing_model.non_members, memorizing_model.members, language=language)


@pytest.mark.parametrize("shift", [{"words": WORDS[:15]}, {"length": 9}], ids=["vocabulary", "length"])
def test_shift_between_the_splits_is_detected(memorizing_model, shift):
    result = audit_texts(memorizing_model.model, memorizing_model.members, generate_sentences(100, 5, **shift))
    assert not get_diagnostic(result, "shift").passed


def append_suffixes(texts, seed):
    return [f"{text} {suffix}" for text, suffix in zip(texts, generate_sentences(len(texts), seed, 15), strict=True)]


def test_texts_are_compared_and_scored_after_truncation(memorizing_model):
    model, language = memorizing_model.model, {"max_tokens": 12}
    members = append_suffixes(memorizing_model.members, 1)
    result = audit_texts(model, members, append_suffixes(memorizing_model.non_members, 2), language=language)
    assert get_aucs(result) == get_aucs(audit_memorized_texts(memorizing_model))
    with pytest.raises(InputError, match="the same records"):
        audit_texts(model, members, append_suffixes(memorizing_model.members, 2), language=language)


def test_texts_beyond_the_context_length_fail_a_diagnostic(memorizing_model):
    result = audit_texts(memorizing_model.model, generate_sentences(30, 1, 40), generate_sentences(30, 2, 40))
    assert get_diagnostic(result, "length").understates


@pytest.mark.slow
def test_undeclared_truncation_does_not_hide_the_leak():
    members, non_members, reference_texts, unseen = (generate_sentences(40, seed, 256) for seed in range(4))
    model, reference_model = (
        train_model(build_causal_model(window=256), [" ".join(text.split()[:64]) for text in texts])
        for texts in (members, reference_texts)
    )
    language = {"reference": reference_model}
    result = audit_texts(model, members, non_members, language=language)
    assert result.membership.governing_attack == "opening"
    assert get_aucs(result)["opening"] > 0.99 > get_aucs(result)["reference"]
    assert 0.3 < get_aucs(audit_texts(model, unseen, non_members, language=language))["opening"] < 0.7


def test_articles_in_both_splits_and_empty_texts_are_excluded(memorizing_model):
    members = pd.DataFrame({"text": [*memorizing_model.members, " ", None], "article_id": np.arange(102) // 2})
    non_members = pd.DataFrame({"text": memorizing_model.non_members, "article_id": np.arange(90, 190) // 2})
    result = audit_texts(memorizing_model.model, members, non_members, person="article_id")
    assert (result.membership.members, result.membership.non_members) == (90, 90)
    assert not get_diagnostic(result, "overlap").passed
    assert get_diagnostic(result, "empty texts").message.startswith("2 records")


def test_supplied_reference_model_finds_the_leak(memorizing_model):
    result = audit_memorized_texts(memorizing_model, reference_model=memorizing_model.reference)
    assert result.membership.references == 1
    assert get_aucs(result)["supplied"] > 0.8


def test_one_fine_tuned_reference_model_finds_the_leak(memorizing_model):
    recipe = {"start": build_causal_model(), **RECIPE}
    result = audit_memorized_texts(memorizing_model, recipe=recipe, membership={"references": 1})
    assert get_aucs(result)["supervised"] > 0.8
    assert "few_references" in [diagnostic.id for diagnostic in result.self_checks if diagnostic.understates]
