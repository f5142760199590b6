"""The training vocabulary of HistGen and PathText, outside which every token is <unk>."""

import logging
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from icl_eval.metrics.protocols import ScoringProtocol
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest

UNKNOWN = "<unk>"
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Vocabulary:
    known: frozenset[str]

    @property
    def signature(self) -> str:
        return f"{len(self.known)}@{digest(sorted(self.known))[:8]}"

    def apply(self, tokens: list[str]) -> list[str]:
        return [token if token in self.known else UNKNOWN for token in tokens]


def read_vocabulary(path: Path, protocol: ScoringProtocol) -> Vocabulary:
    from icl_eval.data.reports import read_reports

    clean, threshold = protocol.clean, protocol.vocabulary_threshold
    if clean is None or threshold is None:
        raise InputError(
            f"The protocol '{protocol.name}' has no vocabulary. "
            "Drop --vocabulary, or choose --protocol histgen or pathtext."
        )
    cases = read_reports(path).cases
    if any(case.split for case in cases):
        cases = tuple(case for case in cases if case.split == "train")
    else:
        log.info("%s has no splits, so the vocabulary counts all of its reports.", path)
    counts = Counter(chain.from_iterable(clean(case.report) for case in cases))
    known = frozenset(token for token, seen in counts.items() if seen >= threshold)
    if not known - {"."}:
        raise InputError(
            f"{path}: no word occurs {threshold} times in its train split, so every word would "
            f"become {UNKNOWN}. Give --vocabulary the training reports."
        )
    return Vocabulary(known)
