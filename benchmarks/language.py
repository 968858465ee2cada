"""Membership inference on a fine-tuned distilgpt2, and extraction of a fine-tuned t5-small."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from workloads import create_argument_parser

import modelassay

GPT = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"
MAX_TOKENS = 64
SPLIT_SIZE = 200
BATCH_SIZE = 8
GPT_LEARNING_RATE = 5e-5
T5_LEARNING_RATE = 5e-4


class Scenario(NamedTuple):
    """The arguments of one audit. `model` is a directory or a name on the Hugging Face Hub."""

    model: Path | str
    members: pd.DataFrame
    non_members: pd.DataFrame
    config: dict


def train_model(base_model, records, output_directory):
    """Fine-tune for one epoch, unless `output_directory` exists, and return it. Shares no code with the audit."""
    if output_directory.exists():
        return output_directory
    torch.manual_seed(0)
    is_seq2seq = base_model == T5
    tokenizer = AutoTokenizer.from_pretrained(base_model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(base_model).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=T5_LEARNING_RATE if is_seq2seq else GPT_LEARNING_RATE)
    tokenize = partial(tokenizer, truncation=True, max_length=MAX_TOKENS, padding=True, return_tensors="pt")
    for start in range(0, len(records), BATCH_SIZE):
        batch = records[start : start + BATCH_SIZE]
        targets = tokenize(list(batch["text"]))
        inputs = tokenize(list(batch["prompt"])) if is_seq2seq else targets
        model(**inputs, labels=targets.input_ids.masked_fill(targets.attention_mask == 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(output_directory)
    tokenizer.save_pretrained(output_directory)
    return output_directory


def split_paragraphs(paragraphs):
    """Return the members, the non-members and the reference model's training set."""
    return [paragraphs[index * SPLIT_SIZE : (index + 1) * SPLIT_SIZE] for index in range(3)]


def build_reference_scenario(paragraphs, work_directory, *, is_control=False):
    """Membership inference with a supplied reference model. The control's target is the base model."""
    members, non_members, reference_records = split_paragraphs(paragraphs)
    target = GPT if is_control else train_model(GPT, members, work_directory / "target")
    reference = train_model(GPT, reference_records, work_directory / "reference")
    config = {"only": "membership", "language": {"max_tokens": MAX_TOKENS, "reference": reference}}
    return Scenario(target, members, non_members, config)


def build_recipe_scenario(paragraphs, work_directory):
    """Membership inference with reference models that the audit trains from the declared recipe."""
    members, non_members, _ = split_paragraphs(paragraphs)
    recipe = {
        "start": GPT,
        "epochs": 1,
        "batch_size": BATCH_SIZE,
        "learning_rate": GPT_LEARNING_RATE,
        "optimizer": "adamw",
    }
    config = {"only": "membership", "language": {"max_tokens": MAX_TOKENS}, "recipe": recipe}
    return Scenario(train_model(GPT, members, work_directory / "target"), members, non_members, config)


def build_extraction_scenario(paragraphs, work_directory, **extraction_config):
    """Extraction of a model that restores the capitals and punctuation of a sentence's first ten words."""
    sentences = paragraphs.assign(text=paragraphs["text"].str.split(r" \. ")).explode("text")
    sentences = sentences[~sentences["text"].str.contains(r"[<@]|[^ -~]") & (sentences["text"].str.count(" ") > 9)]
    texts = sentences["text"].map(lambda text: re.sub(r" ([,;:'])", r"\1", " ".join(text.split()[:10])))
    records = sentences.assign(text=texts, prompt=texts.str.lower().str.replace(r"[^\w ]", "", regex=True))
    records = records.drop_duplicates("prompt").sample(frac=1, random_state=0)
    members, non_members, population = (records[records["article_id"] % 3 == index] for index in range(3))
    config = {
        "only": "extraction",
        "population": population[:500],
        "person": "article_id",
        "language": {"students": T5, "metric": "exact", "new_tokens": 32, "distillation": {"epochs": 2}},
        "extraction": {"budget": 400, **extraction_config},
    }
    return Scenario(train_model(T5, members, work_directory / "capitals"), members, non_members[:300], config)


SCENARIO_BUILDERS = {
    "reference": build_reference_scenario,
    "control": partial(build_reference_scenario, is_control=True),
    "recipe": build_recipe_scenario,
    "extraction": partial(build_extraction_scenario, baseline_labels=25),
    # By default, the baseline has as many ground-truth labels as the attacker has queries.
    "extraction_full_baseline": build_extraction_scenario,
}


def main():
    """Audit each selected scenario on one core, and print its summary and the AUC of each attack."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("work", type=Path, help="a directory for the fine-tuned models and the reports")
    parser.add_argument("--only", nargs="+", choices=SCENARIO_BUILDERS, default=list(SCENARIO_BUILDERS))
    options = parser.parse_args()
    torch.set_num_threads(1)
    paragraphs = pd.read_csv(options.data / "wikitext2_valid_test.csv.gz").sample(frac=1, random_state=0)
    for name in options.only:
        model, members, non_members, config = SCENARIO_BUILDERS[name](paragraphs, options.work)
        result = modelassay.audit(model, members, non_members, **config, jobs=1, out=options.work / f"report-{name}")
        print(f"{name}\n{result}", flush=True)
        for attack_name, attack in result.membership.attacks.items():
            auc = attack.auc
            print(f"  {attack_name:12} AUC {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f})", flush=True)


if __name__ == "__main__":
    main()
