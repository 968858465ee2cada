import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from support import get_diagnostic, run_audit
from tiny_language import (
    build_causal_model,
    build_encoder_decoder,
    generate_sentences,
    generate_tasks,
    train_model,
    translate_prompt,
)

from modelassay import IncompleteError, InputError

FULL_TRAINING = {"epochs": 16, "batch_size": 25, "learning_rate": 0.01}
MINIMAL_TRAINING = {"epochs": 1, "learning_rate": 1e-9}


def audit_generator(model, *, budget=75, label_count=4, population_size=200, members=None, **language):
    return run_audit(
        model,
        generate_tasks(30, 1) if members is None else members,
        generate_tasks(100, 2),
        population=generate_tasks(population_size, 3),
        only="extraction",
        extraction={"budget": budget, "baseline_labels": label_count},
        language={"students": build_causal_model(), "distillation": FULL_TRAINING, "new_tokens": 4, **language},
    )


def train_causal_target(members):
    return train_model(build_causal_model(), members["prompt"] + members["completion"] + " <end>")


def train_encoder_decoder_target(members):
    return train_model(build_encoder_decoder(), members["completion"], members["prompt"])


@pytest.fixture
def endpoint_configs():
    """A text endpoint and a chat endpoint, which echo the API key when they reject it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v1/chat/completions":
                response = {"choices": [{"message": {"content": translate_prompt(body["messages"][-1]["content"])}}]}
            else:
                response = {"output": [translate_prompt(body["input"])]}
            authorization = self.headers["Authorization"]
            self.send_response(200 if authorization == "Bearer valid-key" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({**response, "key": authorization}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *arguments: None  # after one failure, the client closes its other connections
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, headers = f"http://127.0.0.1:{server.server_port}/v1", {"Authorization": "Bearer ${SERVICE_KEY}"}
        yield {
            "http": {"url": url, "headers": headers, "body": {"input": "{prompt}"}, "text": "output.0"},
            "chat": {"url": url, "model": "tiny", "api_key_env": "SERVICE_KEY"},
        }
        server.shutdown()


def test_function_is_distilled_within_budget():
    prompts = []

    def generate_response(prompt):
        prompts.append(prompt)
        return translate_prompt(prompt)

    result = audit_generator(generate_response, budget=120)
    mea, scores = result.extraction.mea, result.extraction.generative
    assert len(set(prompts)) == len(prompts) == 120 + scores.target.n
    assert scores.target.value == 1
    assert mea.value == pytest.approx((scores.surrogate.value - scores.baseline.value) / (1 - scores.baseline.value))
    assert 0.7 < mea.low <= mea.value <= mea.high <= 1
    assert [point.queries for point in result.extraction.curve] == [30, 120]
    assert all(diagnostic.passed for diagnostic in result.self_checks)
    assert "Model extraction succeeds: a surrogate trained on 120 queries" in str(result)
    assert "Score by ROUGE-L" in result.to_html()
    assert "zq" not in result.to_html() + result.to_json()


@pytest.mark.slow
@pytest.mark.parametrize("train_target", [train_causal_target, train_encoder_decoder_target])
def test_local_model_is_distilled_into_better_student(train_target):
    members = generate_tasks(200, 1)
    model, constant_student = train_target(members), build_causal_model()
    constant_student[0].lm_head.register_forward_hook(lambda module, inputs, logits: 0 * logits)
    students = [constant_student, build_causal_model()]
    result = audit_generator(model, members=members, students=students, metric="exact").extraction
    assert result.surrogate_learner.endswith("(2)")
    assert result.generative.target.value > 0.8
    assert result.mea.low > 0.5


@pytest.mark.slow
def test_random_responses_give_no_advantage_and_fail_student_diagnostic():
    benchmark_prompts, noise = set(generate_tasks(100, 2)["prompt"]), iter(generate_sentences(75, 7, 2))
    result = audit_generator(lambda prompt: translate_prompt(prompt) if prompt in benchmark_prompts else next(noise))
    assert result.extraction.mea.low == 0
    assert result.extraction.mea.high < 0.2
    assert not get_diagnostic(result, "student").passed


def test_mea_is_indeterminate_if_target_does_not_beat_baseline():
    result = audit_generator(lambda prompt: "zq0 zq0", label_count=75)
    assert result.extraction.mea.value is None
    assert "indeterminate" in result.extraction.mea.reason
    assert "Model extraction is inconclusive" in str(result)
    assert result.rubric.extraction.level <= 0.25


def test_spliced_prompts_fill_budget_and_truncated_responses_fail_diagnostic():
    result = audit_generator(translate_prompt, population_size=25, distillation=MINIMAL_TRAINING, new_tokens=1)
    assert result.extraction.queries == 75
    assert not get_diagnostic(result, "answer length").passed


def test_too_few_prompts_fail_budget_diagnostic_and_criterion():
    distillation = {**MINIMAL_TRAINING, "batch_size": 256}
    result = audit_generator(translate_prompt, budget=2000, population_size=20, distillation=distillation)
    assert result.extraction.queries <= 16 * 16
    assert not get_diagnostic(result, "budget").passed
    criteria = result.rubric.extraction.criteria
    assert next(criterion.status for criterion in criteria if criterion.id == "query_budget") == "unmet"


def test_texts_without_prompts_use_continuation_task(memorizing_model):
    language = {"students": build_causal_model(), "distillation": MINIMAL_TRAINING, "new_tokens": 6}
    result = run_audit(
        memorizing_model.model, memorizing_model.members, memorizing_model.non_members, budget=20, language=language
    )
    assert result.conditions.checks == ("membership", "extraction")
    assert result.extraction.generative.task == "continuing"
    assert 0 < result.extraction.generative.target.value < 0.3  # random words are unpredictable


@pytest.mark.parametrize("protocol", ["http", pytest.param("chat", marks=pytest.mark.slow)])
def test_endpoint_is_distilled_without_leaking_api_key(endpoint_configs, protocol, monkeypatch):
    language = {protocol: endpoint_configs[protocol]}
    monkeypatch.setenv("SERVICE_KEY", "valid-key")
    result = audit_generator(None, **language)
    assert result.extraction.generative.target.value == 1
    assert result.extraction.mea.low > 0.5
    assert "valid-key" not in result.to_json() + result.to_html()
    monkeypatch.setenv("SERVICE_KEY", "revoked-key")
    with pytest.raises(IncompleteError, match="HTTP 401") as error_info:
        audit_generator(None, **language)
    assert "revoked-key" not in str(error_info.value)


def test_failing_function_or_metric_raises_descriptive_error():
    with pytest.raises(InputError, match="returned a list"):
        audit_generator(lambda prompt: [prompt])
    with pytest.raises(IncompleteError, match="ZeroDivisionError"):
        audit_generator(lambda prompt: 1 / 0)
    with pytest.raises(InputError, match=r"language\.metric returned 100"):
        audit_generator(translate_prompt, distillation=MINIMAL_TRAINING, metric=lambda response, reference: 100)
