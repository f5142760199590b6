"""Visual mode `tokens`: a connector's tokens take each slide's place in the prompt."""

import uuid
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from icl_eval.backbones.engine.jobs import end_tokens
from icl_eval.backbones.local.encoding import Encoder, Inputs
from icl_eval.backbones.protocol import Request
from icl_eval.data.features.bags import Bags
from icl_eval.models.connector import Connector
from icl_eval.models.sampling import read_patches
from icl_eval.prompting.messages import Messages, Part, feature_parts

REMEMBERED_SLIDES = 256
SLOT = -1  # Marks the places of slide tokens among token ids.
_MARK = uuid.uuid4().hex


def slide_tokens(connector: Connector, bags: Bags, case_id: str, most: int) -> torch.Tensor:
    patches = read_patches(bags, case_id, most, "even").to(connector.queries.device)
    tokens: torch.Tensor = connector(patches)
    return tokens


class TokenEncoder(Encoder):
    opening = ""  # Training has taught the model to write the report at once.

    def __init__(self, processor: Any, model: Any, connector: Connector, max_patches: int) -> None:
        super().__init__(processor)
        self._model, self._connector, self._max_patches = model, connector, max_patches
        self._slide: Callable[[str], torch.Tensor] | None = None
        prepare = model.prepare_inputs_for_generation

        # `generate` looks for this parameter by name; Gemma 3 passes it on only in its **kwargs.
        def naming_embeddings(input_ids: Any, inputs_embeds: Any = None, **kwargs: Any) -> Any:
            return prepare(input_ids, inputs_embeds=inputs_embeds, **kwargs)

        model.prepare_inputs_for_generation = naming_embeddings

    def prepare(self, requests: Sequence[Request]) -> list[str]:
        bags = next((request.bags for request in requests if request.bags), None)

        @lru_cache(REMEMBERED_SLIDES)
        @torch.no_grad()
        def slide(case_id: str) -> torch.Tensor:
            assert bags is not None, "A request with features comes with their bags."
            dtype = self._model.dtype
            with torch.autocast(self._model.device.type, dtype, enabled=dtype != torch.float32):
                return slide_tokens(self._connector, bags, case_id, self._max_patches)

        self._slide = slide
        return ["slide token cache"]

    def length(self, messages: Messages) -> int:
        return len(self.token_ids(messages))

    def inputs(self, batch: Sequence[Messages]) -> Inputs:
        assert self._slide is not None, "prepare comes first."
        slides = [self._slide(part["id"]) for messages in batch for part in feature_parts(messages)]
        return self.embed([self.token_ids(messages) for messages in batch], slides, side="left")

    def token_ids(self, messages: Messages) -> list[int]:
        """The prompt's tokens, with SLOT where slide tokens go."""
        text = self._text(messages, add_generation_prompt=True)
        start = self.tokenizer.bos_token
        needs_start = self._processor is not self.tokenizer and not (
            start and text.startswith(start)
        )
        first, *rest = text.split(_MARK)
        ids: list[int] = self.tokenizer.encode(first, add_special_tokens=needs_start)
        for piece in rest:
            ids += [SLOT] * len(self._connector.queries)
            ids += self.tokenizer.encode(piece, add_special_tokens=False)
        return ids

    def answer_ids(self, messages: Messages, report: str, *, ends: bool) -> list[int]:
        """The tokens that should follow the prompt. A cut report must not teach stopping short."""
        answer: Messages = [{"role": "assistant", "content": [{"type": "text", "text": report}]}]
        prompt = self._text(messages, add_generation_prompt=True)
        whole = self._text(messages + answer, add_generation_prompt=False)
        text = whole.removeprefix(prompt) if whole.startswith(prompt) else report
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        stops = end_tokens(self._model)
        end = next((place for place, token in enumerate(ids) if token in stops), len(ids))
        stop = ids[end : end + 1] or sorted(stops)[:1]
        return ids[:end] + stop if ends else ids[:end]

    def embed(
        self, rows: Sequence[Sequence[int]], slides: Sequence[torch.Tensor], *, side: str
    ) -> Inputs:
        """`slides` fill the slots, in order."""
        device = self._model.device
        tensors = [torch.tensor(row, device=device) for row in rows]
        ids = pad_sequence(tensors, batch_first=True, padding_side=side)
        mask = pad_sequence(
            list(map(torch.ones_like, tensors)), batch_first=True, padding_side=side
        )
        embeddings = self._model.get_input_embeddings()(ids.clamp(min=0))
        if slides:
            tokens = torch.cat(list(slides)).to(embeddings)
            embeddings = embeddings.masked_scatter((ids == SLOT)[..., None], tokens)
        return {"input_ids": ids.clamp(min=0), "inputs_embeds": embeddings, "attention_mask": mask}

    def _text(self, messages: Messages, *, add_generation_prompt: bool) -> str:
        def as_text(part: Part) -> Part:
            return part if part["type"] == "text" else {"type": "text", "text": _MARK}

        marked: Messages = [
            {"role": message["role"], "content": list(map(as_text, message["content"]))}
            for message in self.safe(messages)
        ]
        return str(
            self._processor.apply_chat_template(
                self._chat(marked), tokenize=False, add_generation_prompt=add_generation_prompt
            )
        )
