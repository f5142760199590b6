"""ROUGE-L: rouge-score's F1, and COCO caption's F-measure."""

import string
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

import numpy as np
from rapidfuzz.distance import LCSseq

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.statistics.totals import Statistics, f_measure, mean_of, ratio

COCO_BETA = 1.2
_KEPT = (string.ascii_lowercase + string.digits).encode()
_OTHERS_TO_SPACES = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))


class RougeL:
    scales: ClassVar = {"rouge_l": Scale("ROUGE-L")}
    quick = True

    def signature(self, rules: Rules) -> str:
        return "coco" if rules.protocol.is_coco else "rouge-score"

    def measure(self, pairs: Pairs) -> dict[str, Statistics]:
        variant = coco_rouge_l if pairs.rules.protocol.is_coco else rouge_l
        return {"rouge_l": variant(*pairs.cleaned)}


def rouge_l(predictions: Sequence[str], references: Sequence[str]) -> Statistics:
    return _lcs_measure(predictions, references, _letters_and_digits, beta=1)


def coco_rouge_l(predictions: Sequence[str], references: Sequence[str]) -> Statistics:
    return _lcs_measure(predictions, references, _between_spaces, beta=COCO_BETA)


def _letters_and_digits(text: str) -> list[bytes]:
    return text.lower().encode("ascii", "replace").translate(_OTHERS_TO_SPACES).split()


def _between_spaces(text: str) -> list[str]:
    return text.split(" ") if text else []  # As in COCO, two spaces hold an empty token.


def _lcs_measure(
    predictions: Sequence[str],
    references: Sequence[str],
    tokenize: Callable[[str], Sequence[Hashable]],
    *,
    beta: float,
) -> Statistics:
    pairs = zip(map(tokenize, predictions), map(tokenize, references), strict=True)
    common, length, reference_length = np.array(
        [(LCSseq.similarity(ours, theirs), len(ours), len(theirs)) for ours, theirs in pairs]
    ).T
    precision, recall = ratio(common, length), ratio(common, reference_length)
    return mean_of(f_measure(precision, recall, recall_weight=beta**2 / (1 + beta**2)))
