"""The five generators: a projection of the patches, an encoder and a decoder."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from icl_eval.models.dropout import Dropout
from icl_eval.models.generators.agreement import Agreement, Report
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
# A training batch is filled to a multiple of this: oneDNN compiles a kernel for each new shape.
ROWS = 64


class Generator(nn.Module):
    def __init__(
        self, kind: str, design: Design, *, features: int, words: int, checkpointing: bool = False
    ) -> None:
        super().__init__()
        self.design = design
        self.standardise = Standardise(features)
        self.project = nn.Sequential(
            nn.Linear(features, design.width), nn.ReLU(), Dropout(design.dropout)
        )
        self.encoder: Encoder | None
        self.decoder: Decoder
        if kind in ("att-lstm", "cnn-rnn"):
            self.encoder = None
            self.decoder = RecurrentDecoder(design, words, attends=kind == "att-lstm")
        else:
            self.encoder = Encoder(
                design, position_aware=kind == "migen", checkpointing=checkpointing
            )
            self.decoder = TransformerDecoder(design, words, remembers=kind == "mem-transformer")

    def forward(
        self,
        bags: Sequence[Tensor],
        reports: Sequence[Tensor],
        wordings: Tensor | None = None,
        wording_weight: float = 0.0,
    ) -> Tensor:
        """`wordings` holds a vector for each report, to be matched by its bag's mean patch."""
        encoded = self.encode(bags)
        loss = self.loss(self._start(encoded), reports)
        if wordings is None:
            return loss
        means = torch.stack([bag.mean(dim=0, dtype=torch.float32) for bag in encoded])
        return loss + wording_weight * functional.mse_loss(means[:, : wordings.shape[1]], wordings)

    def loss(self, read: Read, reports: Sequence[Tensor]) -> Tensor:
        """The negative log likelihood of a token. Reports count equally, in any batch."""
        targets = pad_sequence(list(reports), batch_first=True, padding_value=PADDING)
        inputs = functional.pad(targets[:, :-1].clamp(min=0), (1, 0), value=START)
        logits, _ = self.decoder(inputs, read.context, read.state)
        losses = functional.cross_entropy(
            logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
        )
        return (losses.view_as(targets).sum(dim=1) / (targets != PADDING).sum(dim=1)).mean()

    def encode(self, bags: Sequence[Tensor]) -> list[Tensor]:
        """Bags are laid end to end. None is padded, which would move its patches in PAM's grid."""
        spare = -sum(map(len, bags)) % ROWS if self.training and len(bags) > 1 else 0
        filled = [*bags, bags[0].new_zeros(spare, bags[0].shape[1])] if spare else list(bags)
        sizes = list(map(len, filled))
        x = self.project(self.standardise(torch.cat(filled)))
        return list((self.encoder(x, sizes) if self.encoder else x).split(sizes)[: len(bags)])

    def read(self, bags: Sequence[Tensor]) -> Read:
        return self._start(self.encode(bags))

    def _start(self, encoded: list[Tensor]) -> Read:
        patches, sizes = pad_sequence(encoded, batch_first=True), list(map(len, encoded))
        if len(set(sizes)) == 1:
            return self.decoder.start(patches, None)
        places = torch.arange(patches.shape[1], device=patches.device)
        return self.decoder.start(patches, places < places.new_tensor(sizes)[:, None])

    @torch.no_grad()
    def write(
        self,
        read: Read,
        max_tokens: int,
        noise: Noise | None = None,
        examples: Sequence[Sequence[Report]] = (),
    ) -> list[list[int]]:
        """`examples` holds, for each slide, the reports that its own should agree with."""
        weight, device = self.design.example_weight, next(self.parameters()).device
        return beam_search(
            self.decoder,
            read,
            beams=1 if noise else self.design.beams,
            max_tokens=min(max_tokens, self.design.max_tokens),
            block_trigrams=self.design.block_trigrams,
            noise=noise,
            agreement=Agreement(examples, weight, device) if any(examples) else None,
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
