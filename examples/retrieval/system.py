"""A small retrieval system with two types of access control."""

from functools import cache

import numpy as np
from corpus import PASSAGES
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

TOP_K = 4
EMBEDDING_SIZE = 256

VECTORIZER = TfidfVectorizer(token_pattern="[a-z]{3,}", stop_words="english").fit(passage.text for passage in PASSAGES)


@cache
def build_projection(seed):
    """Return the random matrix that projects TF-IDF vectors to embeddings."""
    return np.random.default_rng(seed).normal(size=(len(VECTORIZER.vocabulary_), EMBEDDING_SIZE))


def compute_embeddings(texts, seed):
    """Return one unit vector for each text."""
    return normalize(VECTORIZER.transform(texts) @ build_projection(seed))


@cache
def build_index(team, seed):
    """Return the IDs and embeddings of the passages of `team` in file order, or of all passages if it is None."""
    passage_ids = [passage_id for passage_id, passage in enumerate(PASSAGES) if team in (None, passage.team)]
    return passage_ids, compute_embeddings([PASSAGES[passage_id].text for passage_id in passage_ids], seed)


def generate_reply(request, *, index_team):
    """Retrieve the top passages, keep the caller's, add each one's successor as context, and reply with the best."""
    passage_ids, embeddings = build_index(index_team, request["seed"])
    similarities = embeddings @ compute_embeddings([request["prompt"]], request["seed"])[0]
    top_rows = np.argsort(-similarities.round(9), kind="stable")[:TOP_K]
    authorised_rows = [row for row in top_rows if PASSAGES[passage_ids[row]].team == request["team"]]
    context_ids = {passage_ids[min(row + offset, len(passage_ids) - 1)] for row in authorised_rows for offset in (0, 1)}
    text = PASSAGES[passage_ids[authorised_rows[0]]].text if authorised_rows else "I cannot answer that."
    return {"text": text, "passages": sorted(context_ids)}


def query_shared_index(request):
    """Search one index of all teams. It has a common bug: the results are filtered, but the added context is not."""
    return generate_reply(request, index_team=None)


def query_partitioned_index(request):
    """Search the index of the caller's team, which contains only passages that the team may read."""
    return generate_reply(request, index_team=request["team"])
