"""The five generators: a projection of the patches, an encoder and a decoder."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from icl_eval.models.generators.decoder import Decoder, Read
from icl_eval.models.generators.design import Design
from icl_eval.models.generators.recurrent import RecurrentDecoder
from icl_eval.models.generators.search import Noise, beam_search
from icl_eval.models.generators.transformer import Encoder, TransformerDecoder
from icl_eval.models.generators.vocabulary import START
from icl_eval.models.standardise import Standardise

GENERATORS = ("migen", "transformer", "mem-transformer", "att-lstm", "cnn-rnn")
PADDING = -100  # What cross_entropy ignores.
# A batch's limits when writing. At the paper's sizes, a patch's keys and values take 12 kB.
BAGS_AT_ONCE, PATCHES_AT_ONCE = 32, 40_000


class Generator(nn.Module):
    def __init__(
        self, kind: str, design: Design, *, features: int, words: int, checkpointing: bool = False
    ) -> None:
        super().__init__()
        self.design = design
        self.standardise = Standardise(features)
        self.project = nn.Sequential(
            nn.Linear(features, design.width), nn.ReLU(), nn.Dropout(design.dropout)
        )
        self.encoder: nn.Module
        self.decoder: Decoder
        if kind in ("att-lstm", "cnn-rnn"):
            self.encoder = nn.Identity()
            self.decoder = RecurrentDecoder(design, words, attends=kind == "att-lstm")
        else:
            self.encoder = Encoder(
                design, position_aware=kind == "migen", checkpointing=checkpointing
            )
            self.decoder = TransformerDecoder(design, words, remembers=kind == "mem-transformer")

    def forward(self, bags: Sequence[Tensor], reports: Sequence[Tensor]) -> Tensor:
        return self.loss(self.read(bags), reports)

    def loss(self, read: Read, reports: Sequence[Tensor]) -> Tensor:
        """The negative log likelihood of a token. Reports count equally, in any batch."""
        targets = pad_sequence(list(reports), batch_first=True, padding_value=PADDING)
        inputs = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=START)
        logits, _ = self.decoder(inputs, read.context, read.state)
        losses = functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
        )
        return (losses.view_as(targets).sum(dim=1) / (targets != PADDING).sum(dim=1)).mean()

    def read(self, bags: Sequence[Tensor]) -> Read:
        """The encoder never sees padding, which would move every patch in PAM's grid."""
        encoded = [
            self.encoder(self.project(self.standardise(torch.stack(list(alike)))))
            for _, alike in groupby(bags, key=len)
        ]
        if len(encoded) == 1:
            return self.decoder.start(encoded[0], None)
        patches = pad_sequence([bag for alike in encoded for bag in alike], batch_first=True)
        sizes = torch.tensor([len(bag) for bag in bags], device=patches.device)
        present = torch.arange(patches.shape[1], device=patches.device) < sizes[:, None]
        return self.decoder.start(patches, present)

    @torch.no_grad()
    def write(self, read: Read, max_tokens: int, noise: Noise | None = None) -> list[list[int]]:
        return beam_search(
            self.decoder,
            read,
            beams=1 if noise else self.design.beams,
            max_tokens=min(max_tokens, self.design.max_tokens),
            block_trigrams=self.design.block_trigrams,
            noise=noise,
        )


def in_batches(bags: Iterable[tuple[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    """Named bags, as they are read, in batches that stay small once padded."""
    batch: dict[str, Tensor] = {}
    for name, bag in bags:
        padded = (len(batch) + 1) * max(map(len, (bag, *batch.values())))
        if batch and (len(batch) == BAGS_AT_ONCE or padded > PATCHES_AT_ONCE):
            yield batch
            batch = {}
        batch[name] = bag
    if batch:
        yield batch
