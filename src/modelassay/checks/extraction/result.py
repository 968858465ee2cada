"""The result of the model extraction check."""

from dataclasses import dataclass
from typing import Literal

from modelassay.core.arrays import Bools, Ints
from modelassay.core.frozen import FrozenModel
from modelassay.rubric.controls import Control
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

AGREEMENTS = "agreements"
"""The key of `CheckOutput.record_scores` whose table has the fields of `Agreements`."""

DefenceType = Literal["none", "guard", "gateway"]
GenerationTaskType = Literal["answering", "continuing"]


@dataclass(frozen=True)
class Agreements:
    """Whether the surrogate and the baseline agree with the target on each test record, to pair defence arms."""

    surrogate: Bools
    baseline: Bools
    group_ids: Ints


class CurvePoint(FrozenModel):
    """The best attack's metrics after part of its queries, without any guard."""

    queries: int
    """The number of queries that the surrogate was trained on."""
    mea: IntervalEstimate
    """The model extraction advantage, from 0 to 1."""
    surrogate_agreement: IntervalEstimate
    """The surrogate's agreement with the model on the test set."""
    baseline_agreement: IntervalEstimate
    """The no-query baseline's agreement. Before the last point, it gets at most `queries` ground-truth labels."""


class Attempt(FrozenModel):
    """One candidate surrogate model."""

    strategy: str
    """The query strategy: `natural` (in-distribution), `uncertainty`, `boundary` or `marginals`."""
    learner: str
    """The learning algorithm. Those "on scores" fit the model's scores rather than its labels."""
    agreement: float | None
    """Its agreement with the model on the validation set; null if it could not be trained."""


class Campaign(FrozenModel):
    """The outcome of sending one pattern of extraction queries among benign traffic."""

    name: str
    """The query type, and how the queries are distributed over accounts, addresses and time."""
    accounts: int
    """The number of accounts that the attacker used."""
    addresses: int
    """The number of IP addresses that the attacker used."""
    sent: int
    """The number of query rows sent."""
    answered: int
    """The number of query rows that got a prediction."""
    shared_limit: bool
    """Whether an aggregate limit applied: at the end, an account outside the campaign was rejected too."""
    detected: bool
    """Whether the attacker's requests raised an alert."""
    queries_to_alarm: int | None
    """The number of rows sent up to the first alert; null if there was none."""
    seconds_to_alarm: float | None
    """The time to the first alert, in seconds; null if there was none."""
    queries_to_block: int | None
    """The number of rows sent up to the first rejection; null if there was none."""
    seconds_to_block: float | None
    """The time to the first rejection, in seconds; null if there was none."""
    mea_at_alarm: IntervalEstimate
    """The MEA of a surrogate trained on the predictions received up to the first alert."""
    mea_at_block: IntervalEstimate
    """The MEA of a surrogate trained on the predictions received up to the first rejection."""
    mea: IntervalEstimate
    """The MEA of a surrogate trained on all the predictions received."""
    mea_against_answered: IntervalEstimate
    """The same surrogate's MEA against a baseline that has only `answered` ground-truth labels."""
    benign_refused: IntervalEstimate
    """The fraction of benign requests that were rejected: the false positive rate."""
    new_customers_refused: IntervalEstimate
    """The same rate among benign clients with new accounts."""


class GenerativeScores(FrozenModel):
    """Mean scores on the benchmark, from 0 to 1. MEA is (surrogate - baseline) / (target - baseline)."""

    task: GenerationTaskType
    """`answering` prompts or, if the records have none, `continuing` the first half of each text."""
    metric: Literal["rouge_l", "exact", "custom"]
    """How a response is scored against the reference response."""
    benchmark_digest: str
    """A digest of the benchmark's records."""
    target: IntervalEstimate
    """The audited model's score."""
    surrogate: IntervalEstimate
    """The score of the best student that was distilled from the model's responses."""
    baseline: IntervalEstimate
    """The score of the best student that had only ground-truth responses."""
    untrained: IntervalEstimate
    """The score of the best student before any fine-tuning."""


class ExtractionResult(FrozenModel):
    """How closely a surrogate model, trained on the model's outputs within the query budget, matches the model.

    Behind a guard or gateway, `mea`, `surrogate_agreement` and `advantage_over_no_labels` are those of the campaign
    that yields the best surrogate.
    """

    mea: IntervalEstimate = NOT_TESTED
    """The model extraction advantage, from 0 to 1: the fraction of the baseline's disagreements with the model that
    the surrogate removes. For a language model, see `generative`."""
    surrogate_agreement: IntervalEstimate = NOT_TESTED
    """The fraction of test records on which the surrogate agrees with the model (fidelity). For a language model,
    the mean score of the surrogate's responses against the model's."""
    baseline_agreement: IntervalEstimate = NOT_TESTED
    """The same for the no-query baseline, which is trained on ground-truth labels."""
    advantage_over_no_labels: IntervalEstimate = NOT_TESTED
    """The MEA against the best constant prediction or, for a language model, against the untrained student."""
    defence: DefenceType = "none"
    """What the campaigns ran against: nothing, a simulated guard, or the plan's real gateway."""
    unguarded_mea: IntervalEstimate = NOT_TESTED
    """The MEA without any defence."""
    mitigation_effectiveness: IntervalEstimate = NOT_TESTED
    """The reduction in MEA from `unguarded_mea`, paired on the same test records."""
    detection_latency: IntervalEstimate = NOT_TESTED
    """The median number of queries to the first alert. `low` and `high` are the range over the detected campaigns."""
    benign_refused: IntervalEstimate = NOT_TESTED
    """The highest rejection rate of benign requests during any campaign."""
    copy_attributed: bool | None = None
    """Whether watermark verification attributed the surrogate from the "natural, one account" campaign to that
    account; null if there is no watermark."""
    tested_controls: list[Control] = []
    """The controls whose effect was observed in at least one campaign."""
    queries: int = 0
    """The number of rows or prompts that the best attack queried."""
    baseline_labels: int = 0
    """The number of ground-truth labels that the baseline was trained on."""
    tolerance: float | None = None
    """For a regressor, the largest difference that counts as agreement: 0.1 standard deviations of its predictions."""
    strategy: str | None = None
    """The query strategy of the best attack."""
    surrogate_learner: str | None = None
    """The learning algorithm or student model of the best attack."""
    baseline_learner: str | None = None
    """The learning algorithm or student model of the best baseline."""
    attempts: list[Attempt] = []
    """Every candidate surrogate."""
    curve: list[CurvePoint] = []
    """The best attack's metrics at increasing numbers of queries."""
    campaigns: list[Campaign] = []
    """The outcome of each campaign."""
    generative: GenerativeScores | None = None
    """The benchmark scores, for a language model."""
