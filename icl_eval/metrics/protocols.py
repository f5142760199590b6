"""A protocol is a named, frozen choice of text preparation and metric variants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from icl_eval.metrics.text.cleaning import histgen_tokens, pathtext_tokens
from icl_eval.support.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoringProtocol:
    name: str
    # 'nltk': means over cases, as nltk and rouge-score give. 'coco': as pycocoevalcap gives.
    variants: Literal["nltk", "coco"]
    length: int | None = None  # Tokens kept of a prediction.
    reference_shorter_by: int = 0
    clean: Callable[[str], list[str]] | None = None
    vocabulary_threshold: int | None = None  # Rarer training tokens become <unk>.

    @property
    def is_coco(self) -> bool:
        return self.variants == "coco"

    def reference_length(self, length: int | None) -> int | None:
        return None if length is None else max(1, length - self.reference_shorter_by)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        ScoringProtocol(name="first100", variants="nltk", length=100),
        ScoringProtocol(name="full", variants="nltk"),
        ScoringProtocol(name="coco", variants="coco"),
        ScoringProtocol(
            name="histgen",
            variants="coco",
            length=100,
            reference_shorter_by=1,
            clean=histgen_tokens,
            vocabulary_threshold=10,
        ),
        ScoringProtocol(
            name="pathtext", variants="coco", clean=pathtext_tokens, vocabulary_threshold=3
        ),
    )
}


def find_protocol(name: str) -> ScoringProtocol:
    if name.lower() not in PROTOCOLS:
        raise InputError(f"There is no protocol '{name}'. Choose one of: {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name.lower()]


def first_words(text: str, words: int | None) -> str:
    """`text` up to the end of that many white-space tokens, its own spacing kept."""
    if words is None:
        return text
    parts = text.split(maxsplit=words)
    return text[: -len(parts[-1])].rstrip() if len(parts) > words else text
