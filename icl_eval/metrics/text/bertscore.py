"""BERTScore as the bert-score package gives it by default: no IDF weights, and no rescaling.

torch and transformers are imported on use, since looking up any metric's key loads this file.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.pairwise import saved_scores
from icl_eval.metrics.statistics.totals import Statistics, f_measure, mean_of
from icl_eval.support.errors import InputError, first_line, some
from icl_eval.support.hardware import choose_device
from icl_eval.support.hub import locate_model, quiet_loading

if TYPE_CHECKING:
    import torch

DEFAULT_MODEL = "FacebookAI/roberta-large"
# The layers that bert-score's authors chose, by the last part of the encoder's name.
USUAL_LAYERS = {
    **{"roberta-base": 10, "roberta-large": 17, "roberta-large-mnli": 19, "distilroberta-base": 5},
    **{"bert-base-uncased": 9, "bert-large-uncased": 18, "bert-base-multilingual-cased": 9},
    **{"distilbert-base-uncased": 5, "scibert_scivocab_uncased": 8, "scibert_scivocab_cased": 9},
    **{"xlm-roberta-base": 9, "xlm-roberta-large": 17, "longformer-base-4096": 7},
    **{"deberta-large-mnli": 18, "deberta-xlarge-mnli": 40, "deberta-v3-large": 12},
}
UNSTATED_WINDOW = 512
PAIRS_AT_ONCE, TOKENS_AT_ONCE = 64, 4096
FIX = "Give --bertscore-model a text encoder, such as a BERT or a RoBERTa."


class BertScore:
    scales: ClassVar = {
        "bertscore": Scale("BERTScore"),
        "bertscore_precision": Scale("BERT prec.", headline=False),
        "bertscore_recall": Scale("BERT recall", headline=False),
    }
    options = ("bertscore_model", "bertscore_layer")

    def __init__(self) -> None:
        self._opened: _Encoder | None = None

    def signature(self, rules: Rules) -> str:
        return self._encoder(rules).signature

    def measure(self, pairs: Pairs) -> dict[str, Statistics]:
        encoder, texts = self._encoder(pairs.rules), list(zip(*pairs.cut, strict=True))
        # Pairs that share a reference go together, so that it is encoded once.
        ordered = sorted(set(texts), key=lambda pair: pair[::-1])
        found = saved_scores(
            "bertscore", encoder.signature, ordered, encoder.match, step=PAIRS_AT_ONCE
        )
        by_pair = dict(zip(ordered, found, strict=True))
        precision, recall, was_cut = np.array([by_pair[pair] for pair in texts], dtype=float).T
        if was_cut.any():
            pairs.notes.append(
                f"BERTScore's encoder reads {encoder.window} tokens, so it missed the end of a "
                f"text in {was_cut.sum():,.0f} of {len(texts):,} distinct pairs."
            )
        values = (f_measure(precision, recall), precision, recall)
        return dict(zip(self.scales, map(mean_of, values), strict=True))

    def _encoder(self, rules: Rules) -> "_Encoder":
        self._opened = self._opened or _Encoder(rules)
        return self._opened


class _Encoded(NamedTuple):
    vectors: "torch.Tensor"  # Of unit length, one for each token.
    counted: list[int]  # The tokens but [CLS] and [SEP], which may be matched yet are not scored.
    was_cut: bool


class _Encoder:
    """Its weights are loaded only if some pair has no saved score."""

    def __init__(self, rules: Rules) -> None:
        from transformers import AutoConfig, AutoTokenizer

        name = os.fspath(rules.options.get("bertscore_model", DEFAULT_MODEL)).rstrip("/")
        self._source, self._device = locate_model(name), rules.running.get("device")
        self._trusted = rules.running.get("trust_remote_code", False)
        self._config, self._tokenizer = self._load(AutoConfig), self._load(AutoTokenizer)
        depth = getattr(self._config, "num_hidden_layers", None)
        if depth is None or len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise InputError(f"{name} is not a text encoder with its tokenizer. {FIX}")
        usual = USUAL_LAYERS.get(name.rpartition("/")[2], depth)
        layer = rules.options.get("bertscore_layer", usual)
        if layer not in range(1, depth + 1):
            raise InputError(f"{name} has no layer {layer!r}. Give --bertscore-layer 1 to {depth}.")
        self._config.num_hidden_layers = layer  # Later layers are then neither loaded nor run.
        self.signature = f"{name}@{self._source.revision[:12]},layer{layer}"
        # Some tokenizers record no limit. RoBERTa's 514 positions hold 512 tokens.
        positions = max(getattr(self._config, "max_position_embeddings", 0), 0) // 8 * 8
        self.window = min(self._tokenizer.model_max_length, positions or UNSTATED_WINDOW)

    def match(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[float, float, bool]]:
        """Each pair's precision and recall, and whether a text of it was too long."""
        encoded, found = self._encode({text for pair in pairs for text in pair}), []
        for ours, theirs in ((encoded[a], encoded[b]) for a, b in pairs):
            precision = recall = 0.0
            if ours.counted and theirs.counted:
                cosines = (ours.vectors @ theirs.vectors.T).clamp(0, 1)
                precision = cosines.amax(dim=1)[ours.counted].mean().item()
                recall = cosines.amax(dim=0)[theirs.counted].mean().item()
            found.append((precision, recall, ours.was_cut or theirs.was_cut))
        return found

    def _encode(self, texts: set[str]) -> dict[str, _Encoded]:
        import torch

        ids = {text: self._ids(text, self.window) for text in texts}
        marks = (self._tokenizer.cls_token_id, self._tokenizer.sep_token_id)
        encoded = {text: _Encoded(torch.empty(0), [], False) for text in texts if not text.strip()}
        todo = sorted(texts - encoded.keys(), key=lambda text: (-len(ids[text]), text))
        while todo:
            width = len(ids[todo[0]])
            size = max(TOKENS_AT_ONCE // width, 1)
            batch, todo = todo[:size], todo[size:]
            padding = [self._tokenizer.pad_token_id or 0] * width
            tokens = torch.tensor([(ids[text] + padding)[:width] for text in batch])
            mask = torch.arange(width) < torch.tensor([[len(ids[text])] for text in batch])
            with torch.inference_mode():
                device = self._model.device
                states = self._model(tokens.to(device), attention_mask=mask.long().to(device))[0]
            for text, vectors in zip(
                batch, torch.nn.functional.normalize(states, dim=-1), strict=True
            ):
                own = ids[text]
                counted = [place for place, token in enumerate(own) if token not in marks]
                was_cut = len(own) == self.window < len(self._ids(text, self.window + 1))
                encoded[text] = _Encoded(vectors[: len(own)], counted, was_cut)
        return encoded

    def _ids(self, text: str, most: int) -> list[int]:
        # These two spell a word differently after a space, so the first word gets one too.
        space = " " if self._config.model_type in ("roberta", "gpt2") else ""
        return list(self._tokenizer.encode(space + text.strip(), truncation=True, max_length=most))

    @cached_property
    def _model(self) -> Any:
        import torch
        from transformers import AutoModel

        # float32 everywhere, so that the hardware does not move a score.
        model, loading = self._load(
            AutoModel, config=self._config, dtype=torch.float32, output_loading_info=True
        )
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise InputError(f"{self._source.name} has no weights for {some(missing, 2)}. {FIX}")
        model = model.get_encoder() if self._config.is_encoder_decoder else model
        return model.to(choose_device(self._device)).eval()

    def _load(self, kind: Any, **more: Any) -> Any:
        source = self._source
        try:
            with quiet_loading():
                return kind.from_pretrained(
                    source.location, trust_remote_code=self._trusted, **source.pin, **more
                )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"{source.name} does not load ({first_line(error)}). {FIX}") from error
