"""Arms that need no model. A model's score means little unless it beats these."""

import random
from collections.abc import Sequence

import numpy as np

from icl_eval.metrics.text.mutual_bleu import mean_agreement
from icl_eval.retrieval.selection import Examples, Retriever

CONSENSUS_NEIGHBOURS = 10
CONSTANT_SAMPLE = 500

Choice = tuple[str, Examples]  # The report given, and the examples it was chosen from.


def model_free_arms(retriever: Retriever, *, words: int | None) -> dict[str, list[Choice]]:
    """Each arm's report for each query. Agreement is judged on the first `words` words."""
    neighbours = retriever.select("nearest", CONSENSUS_NEIGHBOURS)
    arms = {
        "copy-nearest": _copies([examples[:1] for examples in neighbours]),
        "consensus": [_consensus(examples, words) for examples in neighbours],
        "constant": _copies(_constant(retriever, words)),
        "random": _copies(retriever.select("random", 1)),
    }
    hospitals_known = all(
        any(case.hospital for case in cases) for cases in (retriever.pool, retriever.queries)
    )
    if hospitals_known and retriever.exclude != "hospital":
        arms["random-same-hospital"] = _copies(retriever.random_from_hospital())
    return arms


def _copies(chosen: Sequence[Examples]) -> list[Choice]:
    return [(examples[0].case.report, examples) for examples in chosen]


def _consensus(examples: Examples, words: int | None) -> Choice:
    reports = [example.case.report for example in examples]
    best = int(mean_agreement(reports, words=words).argmax()) if len(reports) > 1 else 0
    return reports[best], examples


def _constant(retriever: Retriever, words: int | None) -> list[Examples]:
    """The sample's most typical report; a query that may not see it gets the next best."""
    pool = retriever.pool
    by_id = sorted(range(len(pool)), key=lambda place: pool[place].id)
    sample = np.array(random.Random(retriever.seed).sample(by_id, min(len(pool), CONSTANT_SAMPLE)))
    if len(sample) > 1:
        agreement = mean_agreement([pool[place].report for place in sample], words=words)
        sample = sample[np.argsort(-agreement, kind="stable")]
    chosen = []
    for query in range(len(retriever.queries)):
        allowed = sample[retriever.exclusions.allowed(query, sample)]
        if not len(allowed):
            allowed = np.flatnonzero(retriever.exclusions.allowed(query, np.arange(len(pool))))
        chosen.append(retriever.examples(query, allowed[:1].tolist()))
    return chosen
