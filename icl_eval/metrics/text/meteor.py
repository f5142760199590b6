"""NLTK's METEOR, for many pairs at once.

Tokens are aligned in three stages, each from the end of the text: equal in lower case, equal
stems, WordNet synonyms. NLTK hands the last stage stems rather than words, and so does this.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import (
    Floats,
    Integers,
    Statistics,
    f_measure,
    mean_of,
    ratio,
)
from icl_eval.metrics.text import meteor_jar
from icl_eval.metrics.text.tokens import Ragged, TokenPairs, numbering
from icl_eval.metrics.text.wordnet.synonyms import synonyms

ALPHA, BETA, GAMMA = 0.9, 3, 0.5
UNMATCHED = -1


class Meteor:
    """NLTK's METEOR is another number than Meteor 1.5, and never stands in for it."""

    scales: ClassVar = {"meteor": Scale("METEOR")}

    def quick(self, rules: Rules) -> bool:
        return not rules.protocol.is_coco

    def unavailable(self, rules: Rules) -> str | None:
        lacks_jar = rules.protocol.is_coco and not meteor_jar.is_installed()
        return f"METEOR is left out. {meteor_jar.HOW_TO_INSTALL}" if lacks_jar else None

    def signature(self, rules: Rules) -> str:
        return "1.5" if rules.protocol.is_coco else "nltk"

    def measure(self, pairs: Pairs) -> dict[str, Statistics]:
        if pairs.rules.protocol.is_coco:
            return {"meteor": meteor_jar.corpus_meteor(*pairs.cleaned)}
        return {"meteor": meteor(pairs.tokens)}


def meteor(pairs: TokenPairs) -> Statistics:
    lowered, lower_of = _renumber(map(str.lower, pairs.words))
    from nltk.stem.porter import PorterStemmer  # nltk takes half a second to import.

    stems, stem_of_lowered = _renumber(map(PorterStemmer().stem, lowered))
    related = Ragged.of([stems[word] for word in synonyms(stem) if word in stems] for stem in stems)
    stem_of = stem_of_lowered[lower_of]
    scores = [
        _score(*batch, _align(*batch, lower_of, stem_of, related)) for batch in pairs.batches()
    ]
    return mean_of(np.concatenate(scores))


def _renumber(words: Iterable[str]) -> tuple[dict[str, int], Integers]:
    numbers = numbering()
    return numbers, np.array([numbers[word] for word in words], dtype=np.int64)


def _align(
    predictions: Ragged, references: Ragged, lower_of: Integers, stem_of: Integers, related: Ragged
) -> Integers:
    """For each token of the predictions, the place of its match in the references."""
    words = len(lower_of)
    partners = np.full(len(predictions.values), UNMATCHED)
    ours, theirs = np.arange(len(predictions.values)), np.arange(len(references.values))

    def keys(texts: Ragged, places: Integers, form_of: Integers) -> Integers:
        return texts.owners[places] * words + form_of[texts.values[places]]

    for form_of in (lower_of, stem_of):
        i, j = _match_equal(keys(predictions, ours, form_of), keys(references, theirs, form_of))
        partners[ours[i]] = theirs[j]
        ours, theirs = np.delete(ours, i), np.delete(theirs, j)

    options = related.take(stem_of[predictions.values[ours]])
    askers = ours[options.owners]
    wanted = predictions.owners[askers] * words + options.values
    for place, partner in _match_any(askers, wanted, theirs, keys(references, theirs, stem_of)):
        partners[place] = partner
    return partners


def _match_equal(ours: Integers, theirs: Integers) -> tuple[Integers, Integers]:
    """Pair the last occurrences of each key, then the ones before them, and so on."""
    (ours, our_places), (theirs, their_places) = _sorted(ours), _sorted(theirs)
    from_last = np.searchsorted(ours, ours, side="right") - np.arange(len(ours))
    partners = np.searchsorted(theirs, ours, side="right") - from_last
    found = np.flatnonzero(partners >= 0)
    found = found[theirs[partners[found]] == ours[found]]
    return our_places[found], their_places[partners[found]]


def _sorted(keys: Integers) -> tuple[Integers, Integers]:
    """Keys and their places in stable order: sorting them packed is quicker than argsort."""
    bits = len(keys).bit_length()
    packed = np.sort(keys << bits | np.arange(len(keys)))
    return packed >> bits, packed & ((1 << bits) - 1)


def _match_any(
    askers: Integers, wanted: Integers, places: Integers, offered: Integers
) -> Iterable[tuple[int, int]]:
    """From the last asker back, each takes the last free place that offers a key it wants."""
    # Few tokens have a synonym on the other side, so plain Python does for those.
    shared = np.isin(wanted, offered, kind="sort")
    asked = np.isin(offered, wanted[shared], kind="sort")
    free: defaultdict[int, list[int]] = defaultdict(list)
    for key, place in zip(offered[asked].tolist(), places[asked].tolist(), strict=True):
        free[key].append(place)
    choices: defaultdict[int, list[list[int]]] = defaultdict(list)
    for asker, key in zip(askers[shared].tolist(), wanted[shared].tolist(), strict=True):
        choices[asker].append(free[key])
    for asker, stacks in reversed(choices.items()):
        if stack := max(stacks, key=lambda stack: stack[-1:]):
            yield asker, stack.pop()


def _score(predictions: Ragged, references: Ragged, partners: Integers) -> Floats:
    size = len(predictions.lengths)
    places = np.flatnonzero(partners != UNMATCHED)
    pair = predictions.owners[places]
    continues = (np.diff(places) == 1) & (np.diff(partners[places]) == 1) & (np.diff(pair) == 0)
    matches = np.bincount(pair, minlength=size)
    chunks = matches - np.bincount(pair[1:][continues], minlength=size)
    precision, recall = ratio(matches, predictions.lengths), ratio(matches, references.lengths)
    penalty = GAMMA * ratio(chunks, matches) ** BETA
    return (1 - penalty) * f_measure(precision, recall, recall_weight=ALPHA)
