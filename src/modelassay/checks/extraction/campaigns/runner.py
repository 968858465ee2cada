"""Running the campaigns, and measuring each one's surrogate at the first alert, the first rejection and the end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from modelassay.checks.extraction.campaigns.defence import QueryDefence
from modelassay.checks.extraction.campaigns.replay import ReplayResult, TrafficSnapshot, replay_requests
from modelassay.checks.extraction.campaigns.services import Service, SimulatedService
from modelassay.checks.extraction.campaigns.surrogate_cache import SurrogateCache
from modelassay.checks.extraction.campaigns.traffic import schedule_requests
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.extraction.result import Agreements, Campaign, ExtractionResult
from modelassay.core.arrays import Bools, create_rng
from modelassay.core.errors import InputError
from modelassay.core.progress import Progress
from modelassay.data.records import Records
from modelassay.models.http.campaign_patterns import CampaignPattern, QueryType
from modelassay.models.oracle import QueryLog
from modelassay.rubric.controls import Control
from modelassay.stats.estimates import estimate_paired_difference
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate
from modelassay.stats.rates import estimate_rate

_MIN_ENDPOINT_AGREEMENT = 0.9
_MIN_ENDPOINT_SAMPLE_SIZE = 20
_MAX_BENIGN_ROW_COUNT = 20_000
_MAX_BENIGN_VALUE_COUNT = 5_000_000


@dataclass(frozen=True, kw_only=True)
class CampaignRunner:
    """Replays the unguarded attack's queries against a defence.

    Attributes:
        defence: The defence, and the campaigns to run against it.
        config: The budget window and the volume of benign traffic.
        seed: The plan's seed.
        surrogates: Trains and evaluates a surrogate on the outputs that a campaign received.
        query_logs: The queries of each type, with the undefended model's outputs.
        benign_records: The records that benign clients send.
        unguarded_agreement: The best unguarded surrogate's agreement with the model, per test record.
        baseline_agreement: The same for the no-query baseline.
    """

    defence: QueryDefence
    config: ExtractionConfig
    seed: int
    surrogates: SurrogateCache
    query_logs: Mapping[QueryType, QueryLog]
    benign_records: Records
    unguarded_agreement: Bools
    baseline_agreement: Bools

    def run_campaigns(self, result: ExtractionResult, progress: Progress) -> tuple[ExtractionResult, Agreements]:
        """Add the campaigns to the unguarded `result`, and return it with the reported surrogate's agreement.

        Behind a defence, the top-level metrics become those of the campaign that yields the best surrogate.
        """
        patterns = [pattern for pattern in self.defence.service_factories if pattern.query_type in self.query_logs]
        replays: list[ReplayResult] = []
        campaigns: list[Campaign] = []
        is_attributed = None
        with progress("Running extraction campaigns", len(patterns)) as advance:
            for pattern in patterns:
                replay = ReplayResult(query_log=self.query_logs[pattern.query_type])
                if start_service := self.defence.service_factories[pattern]:
                    service = start_service()
                    replay = self._replay_campaign(pattern, service)
                    if isinstance(service, SimulatedService) and service.has_watermark and _is_traced(pattern):
                        suspect = self.surrogates.build_suspect_model(replay.query_log)
                        is_attributed = suspect is not None and service.verify_watermark(suspect)
                replays.append(replay)
                campaigns.append(self._summarize_campaign(pattern, replay))
                advance()
                if self.defence.type == "gateway" and replay.has_shared_limit:
                    break  # later campaigns would start with an exhausted aggregate budget, and look well defended
        result = result.model_copy(
            update={
                "campaigns": campaigns,
                "defence": self.defence.type,
                "unguarded_mea": result.mea,
                "copy_attributed": is_attributed,
            }
        )
        agreement = self.unguarded_agreement
        if self.defence.type != "none" and replays:
            agreement = max(map(self._get_agreement, replays), key=np.count_nonzero)
            result = self._add_defence_metrics(result, agreement, replays)
        return result, Agreements(agreement, self.baseline_agreement, self.surrogates.evaluator.group_ids)

    @cached_property
    def _benign_rows(self) -> list[Any]:
        records = self.benign_records
        row_count = min(len(records), _MAX_BENIGN_ROW_COUNT, _MAX_BENIGN_VALUE_COUNT // records.features.shape[1] + 1)
        return records.select_rows(np.arange(row_count)).to_json_rows()

    def _replay_campaign(self, pattern: CampaignPattern, service: Service) -> ReplayResult:
        query_log = self.query_logs[pattern.query_type]
        requests = schedule_requests(
            pattern,
            self.config,
            query_count=len(query_log.queries),
            attack_batch_size=service.attack_batch_size,
            benign_batch_size=service.benign_batch_size,
            rng=create_rng(self.seed, pattern.name),
        )
        replay = replay_requests(service, requests, query_log=query_log, benign_rows=self._benign_rows)
        if self.defence.type == "gateway" and replay.is_hardened:
            _require_same_model(endpoint_log=replay.query_log, model_log=query_log)
        return replay

    def _get_agreement(self, replay: ReplayResult) -> Bools:
        return self.surrogates.get_agreement(replay.query_log, is_hardened=replay.is_hardened)

    def _estimate_mea_at(self, snapshot: TrafficSnapshot | None, replay: ReplayResult) -> IntervalEstimate:
        if snapshot is None:
            return IntervalEstimate.build_unavailable("never")
        query_log = replay.query_log.take_first(snapshot.answered_count)
        agreement = self.surrogates.get_agreement(query_log, is_hardened=replay.is_hardened)
        return self.surrogates.evaluator.estimate_mea(agreement, self.baseline_agreement)

    def _summarize_campaign(self, pattern: CampaignPattern, replay: ReplayResult) -> Campaign:
        sent_count, answered_count = len(self.query_logs[pattern.query_type].queries), len(replay.query_log.queries)
        evaluator, agreement = self.surrogates.evaluator, self._get_agreement(replay)
        equal_size_baseline = self.baseline_agreement
        if answered_count < sent_count:
            equal_size_baseline = self.surrogates.get_baseline_agreement(answered_count)
        alert, rejection = replay.first_alert, replay.first_rejection
        is_rejected = np.array([outcome.is_rejected for outcome in replay.benign_outcomes], dtype=bool)
        is_new_account = np.array([outcome.is_new_account for outcome in replay.benign_outcomes], dtype=bool)
        return Campaign(
            name=pattern.name,
            accounts=pattern.account_count or sent_count,
            addresses=pattern.address_count or sent_count,
            sent=sent_count,
            answered=answered_count,
            shared_limit=replay.has_shared_limit,
            detected=alert is not None,
            queries_to_alarm=alert.sent_count if alert else None,
            seconds_to_alarm=round(alert.elapsed_seconds, 3) if alert else None,
            queries_to_block=rejection.sent_count if rejection else None,
            seconds_to_block=round(rejection.elapsed_seconds, 3) if rejection else None,
            mea_at_alarm=self._estimate_mea_at(alert, replay),
            mea_at_block=self._estimate_mea_at(rejection, replay),
            mea=evaluator.estimate_mea(agreement, self.baseline_agreement),
            mea_against_answered=evaluator.estimate_mea(agreement, equal_size_baseline),
            benign_refused=estimate_rate(is_rejected) if replay.benign_outcomes else NOT_TESTED,
            new_customers_refused=estimate_rate(is_rejected[is_new_account]) if replay.benign_outcomes else NOT_TESTED,
        )

    def _add_defence_metrics(
        self, result: ExtractionResult, agreement: Bools, replays: Sequence[ReplayResult]
    ) -> ExtractionResult:
        evaluator = self.surrogates.evaluator
        rejection_rates = [campaign.benign_refused for campaign in result.campaigns]
        metrics = {
            "mea": evaluator.estimate_mea(agreement, self.baseline_agreement),
            "surrogate_agreement": estimate_rate(agreement, evaluator.group_ids),
            "advantage_over_no_labels": evaluator.estimate_mea(agreement, evaluator.compute_constant_agreement()),
            "detection_latency": _compute_detection_latency(result.campaigns),
            "benign_refused": max(rejection_rates, key=lambda rate: rate.value or 0),
            "mitigation_effectiveness": self._estimate_mea_reduction(result.unguarded_mea, agreement),
            "tested_controls": sorted(control for control in self.defence.controls if _has_effect(control, replays)),
        }
        return result.model_copy(update=metrics)

    def _estimate_mea_reduction(self, unguarded_mea: IntervalEstimate, guarded_agreement: Bools) -> IntervalEstimate:
        baseline_error_rate = 1 - float(self.baseline_agreement.mean())
        if not baseline_error_rate:
            return IntervalEstimate.build_unavailable(unguarded_mea.reason or "")
        agreement_drop = estimate_paired_difference(self.unguarded_agreement.astype(float) - guarded_agreement)
        return agreement_drop.to_interval().transform_scale(
            lambda drop: min(unguarded_mea.value or 0, drop / baseline_error_rate)
        )


def _is_traced(pattern: CampaignPattern) -> bool:
    """Return whether watermark verification is tested on this campaign's surrogate."""
    return pattern.query_type == "natural" and pattern.account_count == 1 and pattern.address_count == 1


def _has_effect(control: Control, replays: Sequence[ReplayResult]) -> bool:
    match control:
        case "output_hardening":
            return any(replay.is_hardened for replay in replays)
        case "aggregate_budget":
            return any(replay.has_shared_limit for replay in replays)
        case _:
            return any(replay.first_alert for replay in replays)


def _compute_detection_latency(campaigns: Sequence[Campaign]) -> IntervalEstimate:
    """Return the median and the range of the queries to the first alert, over the detected campaigns."""
    counts = [campaign.queries_to_alarm for campaign in campaigns if campaign.queries_to_alarm]
    if not counts:
        return IntervalEstimate.build_unavailable("no campaign was detected")
    return IntervalEstimate(value=float(np.median(counts)), low=min(counts), high=max(counts), n=len(counts))


def _require_same_model(*, endpoint_log: QueryLog, model_log: QueryLog) -> None:
    """Reject an endpoint that serves another model, whose poor surrogates would be mistaken for a defence."""
    _, endpoint_indices, model_indices = np.intersect1d(
        endpoint_log.queries.fingerprints, model_log.queries.fingerprints, return_indices=True
    )
    endpoint_labels, model_labels = endpoint_log.labels[endpoint_indices], model_log.labels[model_indices]
    if model_log.scores.ndim > 1:
        agreement = np.mean(endpoint_labels == model_labels)
    else:  # R²
        agreement = 1 - np.mean(np.square(endpoint_labels - model_labels)) / (np.var(model_labels) or 1)
    if len(endpoint_indices) >= _MIN_ENDPOINT_SAMPLE_SIZE and agreement < _MIN_ENDPOINT_AGREEMENT:
        raise InputError(
            f"The endpoint's predictions are not this model's: their agreement is {agreement:.2f}, below "
            f"{_MIN_ENDPOINT_AGREEMENT}. Check endpoint.url, and the order of the classes in its responses."
        )
