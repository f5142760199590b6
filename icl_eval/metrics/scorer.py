"""Every setting that moves a score, checked once, and the metrics run under those settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from icl_eval.metrics.base import Metric, Pairs, Rules, Scale
from icl_eval.metrics.pairwise import PairMetric
from icl_eval.metrics.protocols import find_protocol
from icl_eval.metrics.results.schema import is_column
from icl_eval.metrics.statistics.totals import Statistics
from icl_eval.metrics.text.vocabulary import read_vocabulary
from icl_eval.plugins import Part, PartKind, is_import
from icl_eval.support.documents import comma_separated
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

METRICS = PartKind(
    "metric",
    {
        "bleu": "icl_eval.metrics.text.bleu:Bleu",
        "meteor": "icl_eval.metrics.text.meteor:Meteor",
        "rouge_l": "icl_eval.metrics.text.rouge:RougeL",
        "fact_ent": "icl_eval.metrics.clinical.metrics:FactEnt",
        "clinical": "icl_eval.metrics.clinical.metrics:Clinical",
        "cider": "icl_eval.metrics.text.cider:Cider",
        "bertscore": "icl_eval.metrics.text.bertscore:BertScore",
        "judge": "icl_eval.ratings.judge:Judge",
    },
    methods=("__call__", "measure"),
    reserved=False,
)
DEFAULT_METRICS = ("bleu", "meteor", "rouge_l", "fact_ent", "clinical")
DEFAULT_PRIMARY = "bleu4"
SIGNATURE_VERSION = 1  # Goes up when the same settings would give another score.
MOST_LENGTHS = 50
# A run's own models take these too, so they are welcome where no metric has a model.
RUNNING = ("base_url", "concurrency", "timeout", "device", "dtype", "trust_remote_code")


class Scorer:
    """With several lengths, the first is the main one and all are reported as a sweep."""

    def __init__(
        self,
        *,
        protocol: str = "first100",
        metrics: Any = None,
        primary: Any = None,
        length: int | Sequence[int] | Sequence[str] | None = None,
        vocabulary: StrPath | None = None,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.protocol = find_protocol(protocol)
        self.lengths: tuple[int | None, ...] = _lengths(length) or (self.protocol.length,)
        if seed < 0:
            raise InputError(f"The seed is {seed}. Give 0 or more.")
        self.seed = seed
        options = {name: value for name, value in options.items() if value is not None}
        self.rules = Rules(
            protocol=self.protocol,
            vocabulary=read_vocabulary(Path(vocabulary), self.protocol) if vocabulary else None,
            options={name: value for name, value in options.items() if name not in RUNNING},
            running={name: value for name, value in options.items() if name in RUNNING},
        )
        self._metrics: dict[str, tuple[Part, Metric]] = {}
        self.left_out: list[str] = []  # What to install for each metric that cannot run.
        self._remarks: list[str] = []
        asked = [key for given in _listed(metrics) or DEFAULT_METRICS for key in self._add(given)]
        leading = [] if primary is None else self._add(primary)
        usual_order = [name for name in METRICS.built_in if name in self._metrics]
        self._metrics = {name: self._metrics[name] for name in (*usual_order, *self._metrics)}
        self.scales: dict[str, Scale] = {
            key: scale
            for _, metric in self._metrics.values()
            for key, scale in metric.scales.items()
            if key in asked or key in leading
        }
        if not self.scales or (primary is not None and not leading):
            raise InputError(self.left_out[-1])
        usual = leading or list(self.scales)
        self.primary = DEFAULT_PRIMARY if DEFAULT_PRIMARY in usual else usual[0]
        self._require_options_used()
        self.signature_at(self.lengths[0])  # Loads what the metrics need, so faults show early.

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.scales)

    @property
    def signature(self) -> str:
        return self.signature_at(self.lengths[0])

    @property
    def notes(self) -> list[str]:
        """On the metrics that cannot run, and from the others on the table last measured."""
        return list(dict.fromkeys([*self.left_out, *self._remarks]))

    @property
    def words(self) -> int | None:
        """The longest cut in tokens; None if uncut."""
        return max((length for length in self.lengths if length), default=None)

    @property
    def is_repeatable(self) -> bool:
        """Are the same rows sure to get the same scores under the same signature?"""
        return all(
            part.fingerprint
            or (part.spec in METRICS.built_in and _trait(each, "quick", self.rules))
            for part, each in self._metrics.values()
        )

    def is_quick(self, key: str) -> bool:
        """May it be asked about pairs beyond those of the table?"""
        return any(
            key in metric.scales and _trait(metric, "quick", self.rules)
            for _, metric in self._metrics.values()
        )

    def is_cut(self, text: str) -> bool:
        """Does this reference report run past the cut?"""
        length = self.protocol.reference_length(self.words)
        return length is not None and len(self.rules.prepare(text).split()) > length

    def fills_cut(self, prediction: str) -> bool:
        """Would more text after this prediction go unread?"""
        words = self.words
        return words is not None and len(self.rules.prepare(prediction).split()) >= words

    def signature_at(self, length: int | None, word_limit: int | None = None) -> str:
        reference_length = self.protocol.reference_length(length)
        cut = f"{length or 'all'}" if length == reference_length else f"{length}/{reference_length}"
        parts = {"len": cut} | ({"words": str(word_limit)} if word_limit else {})
        if self.protocol.vocabulary_threshold:
            vocabulary = self.rules.vocabulary
            parts["vocab"] = vocabulary.signature if vocabulary else "none"
        parts |= {name: each.signature(self.rules) for name, (_, each) in self._metrics.items()}
        parts |= {"seed": str(self.seed), "v": str(SIGNATURE_VERSION)}
        fields = (f"{name}:{part.replace('|', ',')}" for name, part in parts.items())
        return "|".join([self.protocol.name, *fields])

    def measure(
        self, predictions: Sequence[str], references: Sequence[str], corpus: Sequence[str]
    ) -> list[dict[str, Statistics]]:
        """For each length, every metric's statistics, and their shares for the audit.

        `corpus` has the reference of each case of the table.
        """
        self._remarks = notes = list[str]()
        return list(self._measure(predictions, references, corpus, self.keys, self.lengths, notes))

    def measure_some(
        self, predictions: Sequence[str], references: Sequence[str], keys: Sequence[str]
    ) -> dict[str, Statistics]:
        """These quick metrics alone, at the main length."""
        found = next(self._measure(predictions, references, references, keys, self.lengths[:1], []))
        return {key: found[key] for key in keys}

    def _measure(
        self,
        predictions: Sequence[str],
        references: Sequence[str],
        corpus: Sequence[str],
        keys: Sequence[str],
        lengths: Sequence[int | None],
        notes: list[str],
    ) -> Iterator[dict[str, Statistics]]:
        numbers: dict[tuple[str, str], int] = {}  # A pair that recurs is scored once.
        given = zip(predictions, references, strict=True)
        rows = np.array([numbers.setdefault(pair, len(numbers)) for pair in given])
        ours, theirs = zip(*numbers, strict=True)
        prepared = {text: self.rules.prepare(text) for text in {*ours, *theirs, *corpus}}
        found: dict[str, Statistics] = {}
        columns = {key for _, metric in self._metrics.values() for key in metric.scales}
        for step, length in enumerate(lengths):
            pairs = Pairs(
                predictions=ours,
                references=theirs,
                corpus=corpus,
                rules=self.rules,
                length=length,
                prepared=prepared,
                notes=notes,
            )
            # Whole texts first: fact_ENT reuses `clinical`'s reading of a text that is not cut.
            for part, metric in sorted(
                self._metrics.values(), key=lambda each: not getattr(each[1], "whole_text", False)
            ):
                is_done = step and getattr(metric, "whole_text", False)
                if not is_done and not metric.scales.keys().isdisjoint(keys):
                    with part.blamed():
                        found |= metric.measure(pairs)
            scores = {key: replace(found[key], bounds=self.scales[key].bounds) for key in keys}
            shares = {key: each for key, each in found.items() if key not in columns}
            yield {key: each.take(rows) for key, each in (scores | shares).items()}

    def _add(self, given: Any) -> list[str]:
        """Take in the metric that `given` is or names, and return the keys that it asks for."""
        part, key = self._find(given)
        metric = part.target if part.trait("measure") else PairMetric(part)
        if problem := _trait(metric, "unavailable", self.rules):
            self.left_out.append(problem)
            return []
        if taken := next(filter(is_column, metric.scales), None):
            raise part.fault(f"would take the table's own column '{taken}'. Rename it")
        first, metric = self._metrics.setdefault(part.name, (part, metric))
        METRICS.find_all([first, part])
        for name, (_, other) in self._metrics.items():
            if name != part.name and (shared := other.scales.keys() & metric.scales.keys()):
                raise part.fault(f"gives '{shared.pop()}', as '{name}' does. Rename it")
        return [key] if key else list(metric.scales)

    def _find(self, given: Any) -> tuple[Part, str | None]:
        """'ROUGE-L', 'rougeL' and 'rouge_l' are one name, and a key such as bleu4 is one too."""
        if not isinstance(given, str) or is_import(given):
            return METRICS.find(given), None
        known = {name: part for name, (part, _) in self._metrics.items()}
        for name in [*known, *METRICS.built_in]:
            if _plain(name) == _plain(given):
                return known.get(name) or METRICS.find(name), None
        for part in [*known.values(), *map(METRICS.find, METRICS.built_in)]:
            for key in part.trait("scales", ()):
                if _plain(key) == _plain(given):
                    return part, key
        return METRICS.find(given), None  # Refuses it, and lists the names.

    def _require_options_used(self) -> None:
        used = {name for part, _ in self._metrics.values() for name in part.trait("options", ())}
        for option in self.rules.options.keys() - used:
            for name in METRICS.built_in:
                if option in METRICS.find(name).trait("options", ()):
                    flag = f"--{option.replace('_', '-')}"
                    raise InputError(f"{flag} serves only {name}. Add it to --metrics, or drop it.")
            raise InputError(f"'{option}' is not a scoring setting.")


def _trait(metric: Metric, name: str, rules: Rules) -> Any:
    """An optional attribute, which may depend on the protocol."""
    value = getattr(metric, name, None)
    return value(rules) if callable(value) else value


def _listed(metrics: Any) -> Iterable[Any]:
    return () if metrics is None else list(comma_separated(metrics))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _lengths(length: int | Sequence[int] | Sequence[str] | None) -> tuple[int, ...]:
    if length is None:
        return ()
    given = [str(item) for item in comma_separated(length)]
    for item in given:
        if not (item.isdecimal() and len(item) < 10 and int(item) > 0):
            raise InputError(
                f"'{item}' is not a length. Give a number of tokens above 0, or several: 100,200."
            )
    if len(given) > MOST_LENGTHS:
        raise InputError(f"A sweep takes at most {MOST_LENGTHS} lengths, not {len(given)}.")
    return tuple(dict.fromkeys(map(int, given)))
