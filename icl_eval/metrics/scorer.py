"""Every setting that moves a score, checked once, and the metrics run under those settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from icl_eval.metrics.names import FAMILIES, metric_keys
from icl_eval.metrics.protocols import find_protocol, first_words
from icl_eval.metrics.statistics.totals import Statistics, f_measure, mean_of, ratio
from icl_eval.metrics.text import meteor_jar
from icl_eval.metrics.text.bleu import corpus_bleu, sentence_bleu
from icl_eval.metrics.text.meteor import meteor
from icl_eval.metrics.text.rouge import coco_rouge_l, rouge_l
from icl_eval.metrics.text.tokens import TokenPairs
from icl_eval.metrics.text.vocabulary import read_vocabulary
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

if TYPE_CHECKING:
    from icl_eval.metrics.clinical.entities import EntityExtractor

SIGNATURE_VERSION = 1  # Goes up when the same settings would give another score.
MOST_LENGTHS = 50
VARIANT_NAMES = {
    "nltk": {"bleu": "nltk-sentence", "meteor": "nltk", "rouge_l": "rouge-score"},
    "coco": {"bleu": "coco-corpus", "meteor": "1.5", "rouge_l": "coco"},
}


class Scorer:
    """With several lengths, the first is the main one and all are reported as a sweep."""

    def __init__(
        self,
        *,
        protocol: str = "first100",
        metrics: Sequence[str] | None = None,
        length: int | Sequence[int] | Sequence[str] | None = None,
        vocabulary: StrPath | None = None,
        ner: str | None = None,
        seed: int = 0,
    ) -> None:
        self.protocol = find_protocol(protocol)
        self.lengths: tuple[int | None, ...] = _lengths(length) or (self.protocol.length,)
        if seed < 0:
            raise InputError(f"The seed is {seed}. Give 0 or more.")
        self.seed = seed

        asked = metric_keys(metrics.split(",") if isinstance(metrics, str) else metrics)
        self.lacks_meteor = (
            "meteor" in asked and self.protocol.variants == "coco" and not meteor_jar.is_installed()
        )
        self.keys = tuple(key for key in asked if key != "meteor" or not self.lacks_meteor)
        if not self.keys:
            raise InputError(meteor_jar.HOW_TO_INSTALL)
        self.primary = "bleu4" if "bleu4" in self.keys else self.keys[0]
        self._families = [name for name, keys in FAMILIES.items() if set(keys) & set(self.keys)]

        self.vocabulary = read_vocabulary(Path(vocabulary), self.protocol) if vocabulary else None
        self._extractor: EntityExtractor | None = None
        if "fact_ent" in self._families:
            from icl_eval.metrics.clinical.entities import load_entity_extractor

            self._extractor = load_entity_extractor(ner)
        elif ner:
            raise InputError("--ner serves only fact_ent. Add fact_ent to --metrics, or drop it.")

    @property
    def signature(self) -> str:
        return self.signature_at(self.lengths[0])

    @property
    def words(self) -> int | None:
        """The longest cut in tokens; None if uncut."""
        return max((length for length in self.lengths if length), default=None)

    def is_cut(self, text: str) -> bool:
        """Does this reference report run past the cut?"""
        length = self.protocol.reference_length(self.words)
        return length is not None and len(self._prepare(text).split()) > length

    def fills_cut(self, prediction: str) -> bool:
        """Would more text after this prediction go unread?"""
        return self.words is not None and len(self._prepare(prediction).split()) >= self.words

    def signature_at(self, length: int | None) -> str:
        reference_length = self.protocol.reference_length(length)
        cut = f"{length or 'all'}" if length == reference_length else f"{length}/{reference_length}"
        parts = {"len": cut}
        if self.protocol.vocabulary_threshold:
            parts["vocab"] = self.vocabulary.signature if self.vocabulary else "none"
        variants = VARIANT_NAMES[self.protocol.variants]
        parts |= {family: name for family, name in variants.items() if family in self._families}
        if self._extractor:
            parts["fact_ent"] = self._extractor.signature
        if "clinical" in self._families:
            from icl_eval.metrics.clinical.agreement import clinical_signature

            parts["clinical"] = clinical_signature().removeprefix("clinical|")
        parts |= {"seed": str(self.seed), "v": str(SIGNATURE_VERSION)}
        fields = (f"{name}:{part.replace('|', ',')}" for name, part in parts.items())
        return "|".join([self.protocol.name, *fields])

    def measure(
        self, predictions: Sequence[str], references: Sequence[str]
    ) -> list[dict[str, Statistics]]:
        """For each length, every metric's statistics. A pair that recurs is scored once."""
        numbers: dict[tuple[str, str], int] = {}
        pairs = zip(predictions, references, strict=True)
        rows = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs])
        ours, theirs = zip(*numbers, strict=True)
        prepared = {text: self._prepare(text) for text in {*ours, *theirs}}
        whole_text = self._clinical(ours, theirs)

        sweep = []
        for length in self.lengths:
            found = whole_text | self._entities(ours, theirs, length)
            found |= self._overlap(
                _cut([prepared[text] for text in ours], length),
                _cut([prepared[text] for text in theirs], self.protocol.reference_length(length)),
            )
            sweep.append({key: found[key].take(rows) for key in self.keys})
        return sweep

    def _prepare(self, text: str) -> str:
        if not text or text.isspace():
            return ""  # HistGen's cleaning would give a full stop, which earns credit.
        if self.protocol.clean is None:
            return text
        tokens = self.protocol.clean(text)
        return " ".join(self.vocabulary.apply(tokens) if self.vocabulary else tokens)

    def _overlap(self, ours: Sequence[str], theirs: Sequence[str]) -> dict[str, Statistics]:
        coco = self.protocol.variants == "coco"
        found: dict[str, Statistics] = {}
        if "bleu" in self._families or "meteor" in self._families:
            tokens = TokenPairs(ours, theirs)
            if "bleu" in self._families:
                found |= corpus_bleu(tokens) if coco else sentence_bleu(tokens)
            if "meteor" in self._families:
                found["meteor"] = meteor_jar.corpus_meteor(ours, theirs) if coco else meteor(tokens)
        if "rouge_l" in self._families:
            found["rouge_l"] = (coco_rouge_l if coco else rouge_l)(ours, theirs)
        return found

    def _entities(
        self, ours: Sequence[str], theirs: Sequence[str], length: int | None
    ) -> dict[str, Statistics]:
        """From the original text, since cleaning damages numbers and stages."""
        if self._extractor is None:
            return {}
        ours, theirs = _cut(ours, length), _cut(theirs, self.protocol.reference_length(length))
        texts = list(dict.fromkeys([*ours, *theirs]))
        entities = dict(zip(texts, self._extractor.entities(texts), strict=True))
        pairs = [(entities[a], entities[b]) for a, b in zip(ours, theirs, strict=True)]
        shared, stated, expected = np.array([(len(a & b), len(a), len(b)) for a, b in pairs]).T
        precision, recall = ratio(shared, stated), ratio(shared, expected)
        return {
            "fact_ent": mean_of(recall),
            "fact_ent_precision": mean_of(precision),
            "fact_ent_f1": mean_of(f_measure(precision, recall)),
        }

    def _clinical(self, ours: Sequence[str], theirs: Sequence[str]) -> dict[str, Statistics]:
        if "clinical" not in self._families:
            return {}
        from icl_eval.metrics.clinical.agreement import clinical_agreement

        has_text = [bool(text.strip()) for text in ours]
        return {"clinical": mean_of(np.where(has_text, clinical_agreement(ours, theirs), 0))}


def _cut(texts: Sequence[str], length: int | None) -> list[str]:
    cut = {text: first_words(text, length) for text in set(texts)}
    return [cut[text] for text in texts]


def _lengths(length: int | Sequence[int] | Sequence[str] | None) -> tuple[int, ...]:
    if length is None:
        return ()
    if isinstance(length, str) or not isinstance(length, Sequence):
        length = str(length).split(",")
    given = [str(item) for item in length]
    for item in map(str.strip, given):
        if not (item.isdecimal() and len(item) < 10 and int(item) > 0):
            raise InputError(
                f"'{item}' is not a length. Give a number of tokens above 0, or several: 100,200."
            )
    if len(given) > MOST_LENGTHS:
        raise InputError(f"A sweep takes at most {MOST_LENGTHS} lengths, not {len(given)}.")
    return tuple(dict.fromkeys(map(int, given)))
