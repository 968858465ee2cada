"""Small audits for the gate's tests."""

from datetime import timedelta

from sklearn.ensemble import RandomForestClassifier
from support import build_pipeline, fit_on_table, generate_people, run_membership_audit

MEMBERS, NON_MEMBERS = generate_people(600, 1), generate_people(600, 2)
TRIGGER_NAME = "odd <&> income"
POISONING_CONFIG = {"triggers": {TRIGGER_NAME: {"target": "yes", "values": {"income": 9000}}}, "sweep": False}


def audit_forest(*, model_seed=0, min_samples_leaf=20, training_set=MEMBERS, members=MEMBERS, **settings):
    forest = RandomForestClassifier(10, min_samples_leaf=min_samples_leaf, random_state=model_seed)
    return run_membership_audit(fit_on_table(build_pipeline(forest), training_set), members, NON_MEMBERS, **settings)


def list_failures(result):
    return [outcome.name for outcome in result.outcomes if not outcome.passed]


def replace_fields(report, section_name, **updates):
    return report.model_copy(update={section_name: getattr(report, section_name).model_copy(update=updates)})


def shift_report_date(report, days):
    return replace_fields(report, "conditions", date=report.conditions.date + timedelta(days))
