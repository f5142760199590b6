"""Beam search over a batch of slides, for every decoder."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from icl_eval.models.generators.agreement import Agreement
from icl_eval.models.generators.decoder import Decoder, Read
from icl_eval.models.generators.vocabulary import END, START, UNKNOWN

# Takes log probabilities, each row's slide and the token's place; gives the scores to choose by.
Noise = Callable[[Tensor, list[int], int], Tensor]


def beam_search(
    decoder: Decoder,
    read: Read,
    *,
    beams: int,
    max_tokens: int,
    block_trigrams: bool,
    noise: Noise | None = None,
    agreement: Agreement | None = None,
) -> list[list[int]]:
    """Each slide's likeliest report, with END last unless `max_tokens` cut it.

    A report's score is the sum of its log probabilities and any rewards of `agreement`. Once those
    end it only falls, so a slide leaves the batch when no beam can beat its best finished report.
    With one beam, `noise` makes it sample.
    """
    context, state = read.context, read.state
    slides = torch.arange(read.slides, device=next(decoder.parameters()).device)
    reports: list[list[int]] = [[] for _ in slides]
    best = torch.full((len(slides),), -math.inf, device=slides.device)
    scores = torch.zeros(len(slides), 1, device=slides.device)
    tokens = torch.full((len(slides), 1), START, device=slides.device)
    for length in range(1, max_tokens + 1):
        logits, state = decoder(tokens[:, -1:], context, state)
        chances = logits[:, 0].float().log_softmax(dim=-1)
        _forbid(chances, tokens, block_trigrams)
        if agreement:
            chances += agreement.rewards(chances, length)
        if noise:
            chances = noise(chances, slides.tolist(), length - 1)
        words, width = chances.shape[1], scores.shape[1]
        candidates = (scores.view(-1, 1) + chances).view(len(slides), -1)
        scores, chosen = candidates.topk(min(beams, candidates.shape[1]))
        places = torch.arange(len(slides), device=slides.device)
        parents = places[:, None] * width + chosen // words
        tokens = torch.cat([tokens[parents], (chosen % words)[..., None]], dim=-1)

        ended = (tokens[..., -1] == END) | (length == max_tokens)
        top, beam = scores.masked_fill(~ended, -math.inf).max(dim=1)
        for place in places[top > best].tolist():
            reports[slides[place]] = tokens[place, beam[place], 1:].tolist()
        best, scores = torch.maximum(best, top), scores.masked_fill(ended, -math.inf)

        leading = scores.max(dim=1).values
        may_rise = agreement is not None and (length < agreement.lengths) & (leading > -math.inf)
        going = places[(leading > best) | may_rise]
        if len(going) == 0:
            break
        if len(going) < len(slides):
            context = context.take(going)
        if agreement:
            agreement.advance(going, parents[going], tokens[going, :, -1])
        slides, best, scores = slides[going], best[going], scores[going]
        tokens, rows = tokens[going].flatten(0, 1), parents[going].flatten()
        state = [each[rows] for each in state]
    return reports


def _forbid(chances: Tensor, tokens: Tensor, block_trigrams: bool) -> None:
    chances[:, [START, UNKNOWN]] = -math.inf
    if tokens.shape[1] == 1:
        chances[:, END] = -math.inf  # A report is never empty.
    if block_trigrams:
        repeats = (tokens[:, :-2] == tokens[:, -2:-1]) & (tokens[:, 1:-1] == tokens[:, -1:])
        chances.scatter_(1, tokens[:, 2:].where(repeats, START), -math.inf)
