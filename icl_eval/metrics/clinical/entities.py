"""The entity extractors behind fact_ENT."""

from collections.abc import Sequence
from typing import Protocol

from icl_eval.metrics.clinical.findings import extract_entities
from icl_eval.metrics.clinical.lexicon import load_lexicon


class EntityExtractor(Protocol):
    @property
    def signature(self) -> str:
        """Everything that could change the entities."""

    def entities(self, texts: Sequence[str]) -> list[frozenset[str]]:
        """The distinct entities of each text."""


class LexiconExtractor:
    """Names the lexicon's concepts, so synonyms are one entity. Like NER, it ignores negation."""

    def __init__(self) -> None:
        self._lexicon = load_lexicon()
        self.signature = f"lexicon:{self._lexicon.version}"

    def entities(self, texts: Sequence[str]) -> list[frozenset[str]]:
        found = {text: extract_entities(text, self._lexicon) for text in set(texts)}
        return [found[text] for text in texts]


def load_entity_extractor(ner: str | None = None) -> EntityExtractor:
    """The lexicon, or the token-classification model with this hub id or folder."""
    if ner is None:
        return LexiconExtractor()
    from icl_eval.metrics.clinical.ner import ModelExtractor  # torch takes seconds to import.

    return ModelExtractor(ner)
