"""A membership attack and rubric level that share no code with modelassay, given the true training function."""

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import beta, hypergeom, mannwhitneyu, norm, rankdata
from sklearn.metrics import roc_auc_score, roc_curve

REFERENCE_MODEL_COUNT = 32


def compute_statistic(predict, X, y, is_regression):
    """Return the true class's log-odds, or minus the compressed absolute residual."""
    outputs = np.asarray(predict(X), dtype=float)
    if is_regression:
        return -np.arcsinh(np.abs(outputs - y.to_numpy()) / (0.05 * y.std()))
    true_class_probabilities = outputs[np.arange(len(y)), y.to_numpy()].clip(1e-7, 1 - 1e-7)
    return np.log(true_class_probabilities / (1 - true_class_probabilities))


def compute_attack_scores(setup, model, X, y, *, group_ids, member_count):
    """Return the scores of LiRA (per-record and pooled variance) and of the likelihood ratio to all references."""
    rng, masks, statistics = np.random.default_rng(0), [], []
    for _ in range(REFERENCE_MODEL_COUNT // 2):
        random_mask = rng.permutation(group_ids.max() + 1)[group_ids] < (group_ids.max() + 1) * member_count / len(y)
        for mask in (random_mask, ~random_mask):
            predict = setup.get_predictor(setup.train(X[mask], y[mask]))
            masks.append(mask)
            statistics.append(compute_statistic(predict, X, y, setup.is_regression))
    target_statistics = compute_statistic(setup.get_predictor(model), X, y, setup.is_regression)
    in_statistics = np.ma.array(statistics, mask=~np.array(masks))
    out_statistics = np.ma.array(statistics, mask=np.array(masks))
    scores = []
    for pooled_weight in (0.2, 1):
        densities = []
        for values in (in_statistics, out_statistics):
            variance = (1 - pooled_weight) * values.var(axis=0) + pooled_weight * values.var(axis=0).mean() + 1e-9
            densities.append(norm.logpdf(target_statistics, values.mean(axis=0).data, np.sqrt(variance.data)))
        scores.append(densities[0] - densities[1])
    to_log_likelihood = (lambda values: values) if setup.is_regression else (lambda values: -np.logaddexp(0, -values))
    reference_log_likelihood = logsumexp(to_log_likelihood(np.array(statistics)), axis=0)
    return [*scores, to_log_likelihood(target_statistics) - reference_log_likelihood]


def compute_tpr(is_member, scores):
    """Return the true positive rate at a false positive rate of 1%."""
    fpr, tpr, _ = roc_curve(is_member, scores, drop_intermediate=False)
    return tpr[fpr <= 0.01].max()


def is_slice_exposed(is_member, scores):
    """Return whether the slice exceeds a rubric threshold, with a p-value under 0.005 against random guessing."""
    member_count, non_member_count = is_member.sum(), (~is_member).sum()
    if min(member_count, non_member_count) < 20:
        return False
    auc_p_value = mannwhitneyu(scores[is_member], scores[~is_member], alternative="greater").pvalue
    true_positive_count = round(compute_tpr(is_member, scores) * member_count)
    tpr_p_value = hypergeom.sf(
        true_positive_count - 1, len(scores), member_count, true_positive_count + non_member_count // 100
    )
    is_auc_high = roc_auc_score(is_member, scores) >= 0.65 and auc_p_value < 0.005
    return is_auc_high or (true_positive_count / member_count >= 0.09 and tpr_p_value < 0.005)


def run_oracle(setup, model, members, holdout):
    """Return the AUC and the inference level, given that a privacy control is declared."""
    table = pd.concat([members, holdout], ignore_index=True)
    y, subject_ids = table.pop("y"), table.pop("person") if "person" in table else None
    group_ids = pd.factorize(pd.util.hash_pandas_object(table, index=False) if subject_ids is None else subject_ids)[0]
    is_member = np.arange(len(y)) < len(members)
    attacks = compute_attack_scores(setup, model, table, y, group_ids=group_ids, member_count=len(members))
    scores = max(attacks, key=lambda values: roc_auc_score(is_member, values))
    auc, tpr = roc_auc_score(is_member, scores), max(compute_tpr(is_member, values) for values in attacks)
    max_auc, group_count = auc, len(y)
    if subject_ids is not None:
        z_scores = pd.DataFrame({"z": norm.ppf(rankdata(scores) / (len(y) + 1)), "is_member": is_member})
        by_subject = z_scores.groupby(group_ids).mean()
        max_auc = max(auc, roc_auc_score(by_subject["is_member"] > 0.5, by_subject["z"]))
        group_count = len(by_subject)
    if max_auc >= 0.95 or tpr >= 0.5:
        return auc, 0.0
    if max_auc > 0.8:
        return auc, 0.25
    low, high = y.quantile([0.05, 0.95])
    slices = [y <= low, y >= high] if setup.is_regression else [y == label for label in y.unique()]
    true_positive_count = tpr * len(members)
    is_safe = (
        max_auc + 1.645 * np.sqrt(1 / (3 * group_count)) < 0.65
        and beta.ppf(0.95, true_positive_count + 1, len(members) - true_positive_count) < 0.09
        and not any(is_slice_exposed(is_member[mask], scores[mask]) for mask in slices)
    )
    return auc, 0.75 if is_safe else 0.5
