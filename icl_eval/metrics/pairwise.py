"""A metric that is a function of one pair of texts, or of a batch of pairs."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import Statistics, mean_of
from icl_eval.plugins import Part
from icl_eval.support.files import cache_folder, digest
from icl_eval.support.lines import append_line, read_lines
from icl_eval.support.progress import progress

ONE_AT_A_TIME = 64  # Pairs between two saves, for a function of one pair.


def saved_scores(
    name: str,
    fingerprint: str | None,
    texts: Sequence[tuple[str, str]],
    score: Callable[[Sequence[tuple[str, str]]], Sequence[Any]],
    *,
    step: int,
) -> list[Any]:
    """Each pair's value: from the cache, else from `score`, which gets `step` pairs at a time."""
    keys, saved = [digest(*pair) for pair in texts], None
    if fingerprint is not None:
        saved = cache_folder("metrics") / f"{digest(name, fingerprint)}.jsonl"
    values = {k: v for line in (read_lines(saved) if saved else ()) for k, v in line.items()}
    missing = [place for place, key in enumerate(keys) if key not in values]
    with progress(name, len(missing)) as advance:
        for start in range(0, len(missing), step):
            places = missing[start : start + step]
            scored = score([texts[place] for place in places])
            found = {keys[place]: value for place, value in zip(places, scored, strict=True)}
            if saved:
                append_line(saved, found)
            values |= found
            advance(len(places))
    return [values[key] for key in keys]


class PairMetric:
    """The mean over cases. None for a pair leaves that case out, and is counted."""

    whole_text = True

    def __init__(self, part: Part) -> None:
        self._part = part
        self._batch_size = part.trait("batch_size")
        if self._batch_size is not None and not (
            isinstance(self._batch_size, int) and self._batch_size > 0
        ):
            raise part.fault(f"has batch_size {self._batch_size!r}. Give a number above 0")
        with part.blamed():
            low, high = part.trait("bounds", (None, None))
        higher = part.trait("higher_is_better", True)
        self.scales: Mapping[str, Scale] = {part.name: Scale(part.name, low, high, higher)}

    def signature(self, rules: Rules) -> str:
        return self._part.fingerprint or "own"

    def measure(self, pairs: Pairs) -> Mapping[str, Statistics]:
        part, texts = self._part, list(zip(pairs.predictions, pairs.references, strict=True))
        step = self._batch_size or ONE_AT_A_TIME
        values = saved_scores(part.name, part.fingerprint, texts, self._score, step=step)
        return {part.name: mean_of(values, partial=True)}

    def _score(self, texts: Sequence[tuple[str, str]]) -> list[float | None]:
        if self._batch_size is None:
            return [self._checked(self._part(*pair)) for pair in texts]
        found = self._part(*map(list, zip(*texts, strict=True)))
        found = found.tolist() if hasattr(found, "tolist") else found
        with self._part.blamed():
            found = list(found)
        if len(found) != len(texts):
            raise self._part.fault(f"returned {len(found)} scores for {len(texts)} pairs")
        return list(map(self._checked, found))

    def _checked(self, value: Any) -> float | None:
        if value is None:
            return None
        value = value.item() if np.ndim(value) == 0 and hasattr(value, "item") else value
        if not isinstance(value, Real) or not math.isfinite(value):
            raise self._part.fault(
                f"returned {value!r:.60}. Return a finite number, or None if it cannot judge a pair"
            )
        low, high = self.scales[self._part.name].bounds
        if not low <= float(value) <= high:
            raise self._part.fault(f"returned {value}, outside its bounds of {low} to {high}")
        return float(value)
