"""Controls know something of the query's answer. They explain a score, and never win.

Each gives a pool case for the queries that have one, and never falls back to another draw.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from icl_eval.data.arm import Arm
from icl_eval.data.case import Case
from icl_eval.data.folds import sample
from icl_eval.metrics.protocols import first_words
from icl_eval.metrics.scorer import Scorer
from icl_eval.metrics.statistics.totals import Mask
from icl_eval.metrics.text.best_bleu import best_by_bleu
from icl_eval.retrieval.pools import Pools, Search
from icl_eval.retrieval.retriever import Examples, Places, Retriever

ORACLE_PAIRS = 5_000_000  # Past this, the oracle is scored on a seeded sample of the queries.
FEWEST_ORACLE_QUERIES = 200
# Under a metric other than BLEU-4, the reports that are best by BLEU-4 are scored again.
RESCORED_PAIRS, FEWEST_RESCORED = 40_000, 20

Drawn = Iterator[tuple[Case, Examples]]
Control = Callable[[Arm, Pools, Scorer, int, int], Drawn]  # Then the word limit and the repeat.


def same_category(arm: Arm, pools: Pools, scorer: Scorer, words: int, repeat: int) -> Drawn:
    """From another hospital where that is known, so that it owes nothing to a template."""
    members: dict[tuple[Retriever, str | None, str | None], Places] = {}
    for case in pools.queries:
        retriever, number = pools.search(arm, case)
        if (key := (retriever, case.category, case.hospital)) not in members:
            own = retriever.group("category", case.category)
            members[key] = own[~np.isin(own, retriever.group("hospital", case.hospital))]
        if places := retriever.draw_from(number, members[key], "category", repeat):
            yield case, retriever.examples(number, places)


def same_hospital(arm: Arm, pools: Pools, scorer: Scorer, words: int, repeat: int) -> Drawn:
    for case in pools.queries if pools.exclude != "hospital" else ():
        retriever, number = pools.search(arm, case)
        members = retriever.group("hospital", case.hospital)
        if places := retriever.draw_from(number, members, "hospital", repeat):
            yield case, retriever.examples(number, places)


def oracle(arm: Arm, pools: Pools, scorer: Scorer, words: int, repeat: int) -> Drawn:
    """The allowed report that scores best against the reference: the ceiling of copying."""
    if repeat:
        return
    most = max(ORACLE_PAIRS // (arm.pool_size or len(pools.pool)), FEWEST_ORACLE_QUERIES)
    cases = sample(pools.queries, most, seed=pools.seed, kept=())
    is_bleu = scorer.primary == "bleu4" or not scorer.is_quick(scorer.primary)
    depth = 1 if is_bleu else max(RESCORED_PAIRS // len(cases), FEWEST_RESCORED)
    searches = [pools.search(arm, case) for case in cases]
    best = _best_copies(pools.pool, cases, searches, scorer, words, depth)
    for case, (retriever, number), copied in zip(cases, searches, best, strict=True):
        yield case, retriever.examples(number, [retriever.place_of[copied.id]])


CONTROLS: dict[str, Control] = {
    "random-same-category": same_category,
    "random-same-hospital": same_hospital,
    "oracle": oracle,
}


def _best_copies(
    whole_pool: Sequence[Case],
    queries: Sequence[Case],
    searches: Sequence[Search],
    scorer: Scorer,
    words: int,
    depth: int,
) -> list[Case]:
    """All folds go together, so that each report's n-grams are found once."""
    retrievers = {retriever for retriever, _ in searches}
    pool = [case for case in whole_pool if any(case.id in each.place_of for each in retrievers)]
    places = {each: np.array([each.place_of.get(c.id, -1) for c in pool]) for each in retrievers}

    def allowed(query: int) -> Mask:
        retriever, number = searches[query]
        return retriever.exclusions.allowed(number, places[retriever]) & (places[retriever] >= 0)

    reports = [first_words(case.report, words) for case in pool]
    references, length = [case.report for case in queries], scorer.lengths[0]
    shortlists = best_by_bleu(
        [first_words(scorer.rules.prepare(text), length) for text in reports],
        [
            first_words(scorer.rules.prepare(text), scorer.protocol.reference_length(length))
            for text in references
        ],
        allowed=allowed,
        depth=depth,
    )
    if depth == 1:
        return [pool[own[0]] for own in shortlists]
    sizes, key = [len(own) for own in shortlists], scorer.primary
    scores = scorer.measure_some(
        [reports[place] for own in shortlists for place in own],
        [text for text, size in zip(references, sizes, strict=True) for _ in range(size)],
        [key],
    )[key]
    by_query = np.split(scorer.scales[key].sign * scores.per_case, np.cumsum(sizes)[:-1])
    return [pool[own[each.argmax()]] for own, each in zip(shortlists, by_query, strict=True)]
