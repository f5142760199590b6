"""The LSTM decoder of CNN-RNN and att-LSTM."""

import torch
from torch import Tensor, nn

from icl_eval.models.dropout import Dropout
from icl_eval.models.generators.attention import Attention
from icl_eval.models.generators.decoder import Context, Decoder, Read, State
from icl_eval.models.generators.design import Design

# CNN-RNN sees the slide once. With torch's forget gates, half of it would fade at each word.
FORGET_BIAS = 3.0


class RecurrentDecoder(Decoder):
    """The mean patch starts every layer. Its state is their hidden and cell vectors.

    With attention, the first layer's output chooses patches, which join that output. No step then
    waits for attention from the step before, so each layer reads a whole report in one call.
    """

    def __init__(self, design: Design, words: int, *, attends: bool) -> None:
        super().__init__()
        width = design.width
        self.embedding = nn.Embedding(words, width)
        self.first_state = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * design.layers * width)
        )
        self.layers = nn.ModuleList(
            nn.LSTM(width, width, batch_first=True) for _ in range(design.layers)
        )
        for name, bias in self.layers.named_parameters():
            if "bias_hh" in name:
                nn.init.constant_(bias[width : 2 * width], FORGET_BIAS)
        self.attention = Attention(width, heads=1) if attends else None
        self.dropout = Dropout(design.dropout)
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, words)

    def start(self, patches: Tensor, present: Tensor | None) -> Read:
        # Padding is zeros, so it adds nothing to the sum.
        sizes = patches.shape[1] if present is None else present.sum(dim=1, keepdim=True)
        first = self.first_state(patches.sum(dim=1, dtype=torch.float32) / sizes).float()
        kept = [self.attention.keys_and_values(patches)] if self.attention else []
        state = list(first.chunk(2 * len(self.layers), dim=-1))
        return Read(Context(kept, present), state, len(patches))

    def forward(self, tokens: Tensor, context: Context, state: State) -> tuple[Tensor, State]:
        x, after = self.embedding(tokens), []
        for number, layer in enumerate(self.layers):
            before = tuple(each[None].contiguous() for each in state[2 * number : 2 * number + 2])
            with torch.autocast(x.device.type, enabled=False):  # Rounding adds up over the steps.
                read, (hidden, cell) = layer(self.dropout(x).float(), before)
            after += [hidden[0], cell[0]]
            x = read if number == 0 else x + read  # A plain stack is slow to start learning.
            if self.attention and number == 0:
                x = x + self.attention(x, *context.keys_and_values[0], present=context.present)
        return self.output(self.dropout(self.norm(x))), after
