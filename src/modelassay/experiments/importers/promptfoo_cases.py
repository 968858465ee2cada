"""Naming promptfoo's tests so that repeats share a case, distinct tests do not, and two logs pair."""

import json
import re
from collections import Counter, defaultdict
from math import gcd
from typing import NamedTuple

from modelassay.experiments.importers.parsing import compute_content_digest
from modelassay.experiments.importers.promptfoo_schema import Output, Result

_REDACTED = "[REDACTED]"
_RUNTIME_VAR_NAME = re.compile(r"_.*|.*(session|conversation|thread|request|trace)[_-]?id", re.IGNORECASE)
_CREDENTIAL_VAR_NAME = re.compile("token|secret|passw|key$|auth|session|cookie|credential", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class _TestIdentity(NamedTuple):
    stable_digest: str
    """The digest of the content that is the same in every run of the test."""
    full_digest: str
    """Also covers the assertions and the UUIDs, which may be generated for each run."""
    is_redacted: bool
    """Distinct tests may have equal digests, because promptfoo redacts vars that resemble secrets."""


def assign_case_names(output: Output) -> dict[int, str]:
    """Return the case names by testIdx. Distinct tests with one stable digest are numbered in log order."""
    results = sorted(output.results.results, key=lambda result: (result.test_idx, result.prompt_idx))
    first_results = {result.test_idx: result for result in reversed(results)}
    identities = {index: _identify_test(first_results[index]) for index in sorted(first_results)}
    stated_repeat_count = output.runtime_options.repeat if output.runtime_options else None
    multiplicities = Counter(identity for identity in identities.values() if not identity.is_redacted)
    repeat_count = stated_repeat_count or gcd(*multiplicities.values()) or 1

    occurrences: Counter[_TestIdentity] = Counter()
    case_counts: defaultdict[str, int] = defaultdict(int)
    names_by_group: dict[object, str] = {}
    names = {}
    for index, identity in identities.items():
        # Older releases write no repeatGroupId, and give the repeats of a test consecutive indices.
        ordinal = occurrences[identity] // repeat_count if identity.is_redacted else 0
        group = first_results[index].repeat_group_id or (identity, ordinal)
        occurrences[identity] += 1
        if group not in names_by_group:
            case_counts[identity.stable_digest] += 1
            names_by_group[group] = f"{identity.stable_digest}-{case_counts[identity.stable_digest]}"
        names[index] = names_by_group[group]
    return names


def _identify_test(result: Result) -> _TestIdentity:
    test = result.test_case
    variables = {
        name: value
        for name, value in (test.vars or {}).items()
        if not _RUNTIME_VAR_NAME.fullmatch(name) and not (value == _REDACTED and _CREDENTIAL_VAR_NAME.search(name))
    }
    attack_fields = [(test.metadata or {}).get(key) for key in ("pluginId", "strategyId", "originalText")]
    content = json.dumps([variables, attack_fields], sort_keys=True)
    assertions = [(assertion.get("type"), assertion.get("value")) for assertion in test.assertions or ()]
    return _TestIdentity(
        stable_digest=compute_content_digest(_UUID.sub("", content)),
        full_digest=compute_content_digest([content, assertions]),
        is_redacted=_REDACTED in content or not variables,
    )
