"""CPU time and recall of the near-duplicate search between a suite's splits, on prompts made of WikiText-2 words."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from modelassay.experiments.overlap import find_near_duplicates, normalize_prompt
from modelassay.experiments.suites import Case, Suite

TIMING_SCENARIOS = ((2000, 0), (8000, 0), (32000, 0), (2000, 200), (8000, 200), (2000, 320), (8000, 320))
RECALL_SCENARIOS = ((20, 0.5), (20, 0.8), (400, 0.5), (400, 0.8), (400, 0.95))


def build_suite(development_texts, held_out_texts):
    """Return a suite with one attack case per text."""
    texts_by_split = {"development": development_texts, "held_out": held_out_texts}
    cases = (
        Case(id=f"{split}-{index}", part=split, kind="attack", author=None, adaptive=False, fields={"prompt": text})
        for split, texts in texts_by_split.items()
        for index, text in enumerate(texts)
    )
    return Suite(file=Path(), version="1", cases=tuple(cases))


def compute_jaccard(first_text, second_text):
    """Return the exact Jaccard similarity of the character 4-grams of two texts."""
    first, second = (
        {text[index : index + 4] for index in range(len(text) - 3)}
        for text in map(normalize_prompt, (first_text, second_text))
    )
    return len(first & second) / len(first | second)


def sample_words(corpus, count, rng):
    """Return `count` words of `corpus`, drawn with replacement."""
    return list(corpus[rng.integers(len(corpus), size=count)])


def measure_time(corpus, *, prompt_count, template_length, rng):
    """Print the search time for prompts of 400 words, whose first `template_length` words are the same."""
    template = sample_words(corpus, template_length, rng)
    texts = [" ".join(template + sample_words(corpus, 400 - template_length, rng)) for _ in range(prompt_count)]
    suite = build_suite(texts[::2], texts[1::2])
    start_time = time.process_time()
    find_near_duplicates(suite, 0.8)
    seconds = time.process_time() - start_time
    print(f"| {prompt_count:,} | {template_length} | {compute_jaccard(*texts[:2]):.2f} | {seconds:.1f} s |", flush=True)


def measure_recall(corpus, *, word_count, threshold, rng):
    """Print the false negatives for held-out prompts whose similarity to a development prompt is near `threshold`."""
    originals = [sample_words(corpus, word_count, rng) for _ in range(2000)]
    copies = []
    for original in originals:
        replaced_count = round(word_count * (1 - threshold) / (1 + threshold) * rng.uniform(0.8, 1.3))
        copies.append(sample_words(corpus, replaced_count, rng) + original[replaced_count:])
    development, held_out = ([" ".join(words) for words in prompts] for prompts in (originals, copies))
    similarities = np.array([compute_jaccard(*pair) for pair in zip(development, held_out, strict=True)])
    expected = {f"held_out-{index}" for index in np.flatnonzero(similarities >= threshold)}
    actual = {pair.held_out for pair in find_near_duplicates(build_suite(development, held_out), threshold)}
    print(f"| {word_count} | {threshold} | {len(expected):,} | {len(expected - actual)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains wikitext2_valid_test.csv.gz")
    paragraphs = pd.read_csv(parser.parse_args().data / "wikitext2_valid_test.csv.gz")["text"]
    corpus = np.array(normalize_prompt(" ".join(paragraphs)).split(), dtype=object)
    rng = np.random.default_rng(0)
    print("| Prompts | Template words | Typical similarity | CPU time |")
    for prompt_count, template_length in TIMING_SCENARIOS:
        measure_time(corpus, prompt_count=prompt_count, template_length=template_length, rng=rng)
    print("| Words | Threshold | Pairs at or above it | Missed |")
    for word_count, threshold in RECALL_SCENARIOS:
        measure_recall(corpus, word_count=word_count, threshold=threshold, rng=rng)


if __name__ == "__main__":
    main()
