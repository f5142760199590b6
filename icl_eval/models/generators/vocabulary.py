"""A word-level vocabulary that keeps case and punctuation, so that reports come out readable."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

START, END, UNKNOWN = range(3)
RESERVED = ("<start>", "<end>", "<unk>")
# A word, such as '2.5' or 'HER2/neu', or one mark with the spaces around it.
_TOKEN = re.compile(r"\w+(?:[-./']\w+)*| ?[^\w\s] ?")
_WORD = re.compile(r"\w")


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._tokens = [*RESERVED, *words]
        self._numbers = {token: number for number, token in enumerate(self._tokens)}

    @classmethod
    def of(cls, reports: Iterable[str], *, min_count: int) -> Self:
        counts = Counter(token for report in reports for token in _tokens(report))
        return cls(sorted(token for token, times in counts.items() if times >= min_count))

    def __len__(self) -> int:
        return len(self._tokens)

    def encode(self, report: str) -> list[int]:
        return [*(self._numbers.get(token, UNKNOWN) for token in _tokens(report)), END]

    def decode(self, numbers: Iterable[int]) -> str:
        pieces, after_word = [], False
        for token in (self._tokens[number] for number in numbers if number != END):
            is_word = bool(_WORD.match(token))
            pieces.append(f" {token}" if is_word and after_word else token)
            after_word = is_word
        return " ".join("".join(pieces).split())


def _tokens(report: str) -> list[str]:
    return _TOKEN.findall(f" {' '.join(report.split())} ")
