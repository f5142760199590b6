"""Entities from a transformers token-classification model."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from icl_eval.support.errors import InputError, first_line, some
from icl_eval.support.hardware import choose_device
from icl_eval.support.hub import ModelSource, locate_model
from icl_eval.support.progress import track

MAX_WINDOW_TOKENS = 512


class ModelExtractor:
    """An entity is the words that the model tags, in lower case, whatever their label."""

    def __init__(self, name: str) -> None:
        source = locate_model(name)
        model, tokenizer = _load(source)
        # Some tokenizers record no limit, and RoBERTa keeps two positions for itself.
        positions = getattr(model.config, "max_position_embeddings", MAX_WINDOW_TOKENS) - 2
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions, MAX_WINDOW_TOKENS)
        self.signature = f"ner:{name}@{source.revision[:12]}"
        self._tag = transformers.TokenClassificationPipeline(
            model=model,
            tokenizer=tokenizer,
            device=choose_device(),
            aggregation_strategy="first",
            stride=tokenizer.model_max_length // 4,  # Long texts go in overlapping windows.
        )
        self._found: dict[str, frozenset[str]] = {}  # Every arm has the same references.

    def entities(self, texts: Sequence[str]) -> list[frozenset[str]]:
        for text in track(set(texts) - self._found.keys(), "Finding entities"):
            tagged: list[Any] = self._tag(text) if text.strip() else []
            written = (text[entity["start"] : entity["end"]] for entity in tagged)
            self._found[text] = frozenset(" ".join(words.casefold().split()) for words in written)
        return [self._found[text] for text in texts]


def _load(source: ModelSource) -> tuple[Any, Any]:
    fix = "Give a checkpoint fine-tuned for NER, or none to use the lexicon."
    pin: dict[str, Any] = source.pin
    try:
        # float32 everywhere: a tag that flips with the hardware would move the score.
        model, loading = transformers.AutoModelForTokenClassification.from_pretrained(
            source.location, dtype=torch.float32, output_loading_info=True, **pin
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **pin)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{source.name} does not load for token classification ({first_line(error)}). {fix}"
        ) from error
    # A sentence classifier's head has the same names as a tagger's, so it loads without complaint.
    saved_as = model.config.architectures or ["ForTokenClassification"]
    if loading["missing_keys"] or not any("ForTokenClassification" in name for name in saved_as):
        raise InputError(
            f"{source.name} has no trained token-classification head (it was saved as "
            f"{some(saved_as)}), so its tags would be random. {fix}"
        )
    if "O" not in model.config.id2label.values():
        raise InputError(
            f"{source.name} has no label 'O' for words outside entities (it has "
            f"{some(model.config.id2label.values())}). Name its labels in config.json's id2label."
        )
    return model, tokenizer
