"""Fine-tune distilgpt2 on synthetic clinical notes, and run membership inference on it."""

import random

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import modelassay

BASE_MODEL = "distilbert/distilgpt2"
NAMES = ["Ada", "Ben", "Chloe", "Dev", "Elif", "Femi", "Grace", "Hugo", "Ines", "Jun"]
DIAGNOSES = ["asthma", "diabetes", "gout", "migraine", "anxiety", "arthritis"]
EPOCHS = 2
BATCH_SIZE = 8

rng = random.Random(0)
notes = [f"{rng.choice(NAMES)}, file {rng.randrange(10**8)}, has {rng.choice(DIAGNOSES)}." for _ in range(120)]
members, non_members, reference_notes = notes[:40], notes[40:80], notes[80:]


def train_model(texts):
    """Fine-tune the base model on `texts`, and return it with its tokenizer."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(BASE_MODEL).train()
    tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for _ in range(EPOCHS):
        for start in range(0, len(texts), BATCH_SIZE):
            batch = tokenizer(texts[start : start + BATCH_SIZE], padding=True, return_tensors="pt")
            model(**batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return model, tokenizer


target, reference = train_model(members), train_model(reference_notes)
result = modelassay.audit(
    target, members, non_members, only="membership", language={"reference": reference}, out="report"
)
print(result)
