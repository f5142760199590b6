"""MI-Gen written the plain way, on a Generator's own weights: the baseline, and the tests' oracle.

Attention matrices are held in memory, PAM is three convolutions, and each step of beam search
decodes every beam's whole prefix against its own copy of the patches. Dropout is drawn at the same
places and in the same order, so one seed gives both forms the same masks.
"""

import math

import torch
from torch.nn import functional

from icl_eval.models.generators.vocabulary import END, START, UNKNOWN


def attend(attention, x, source, *, causal=False):
    def heads(y):
        return y.unflatten(-1, (attention.heads, -1)).transpose(1, 2)

    queries, keys = heads(attention.query(x)), heads(attention.key(source))
    scores = (queries / math.sqrt(queries.shape[-1])) @ keys.mT
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
    mixed = scores.softmax(dim=-1) @ heads(attention.value(source))
    return attention.output(mixed.transpose(1, 2).flatten(2))


def position_aware(module, x):
    patches = x.shape[1]
    side = math.ceil(math.sqrt(patches))
    grid = functional.pad(x.mT, (0, side * side - patches)).unflatten(2, (side, side)).contiguous()
    return (grid + sum(each(grid) for each in module.convolutions)).flatten(2).mT[:, :patches]


def encode(network, bag):
    x, total, encoder = network.project(network.standardise(bag[None])), 0, network.encoder
    for layer, position in zip(encoder.layers, encoder.positions, strict=True):
        normed = layer.norms[0](x)
        x = x + layer.dropout(attend(layer.attention, normed, normed))
        x = x + layer.dropout(layer.feed_forward(layer.norms[1](x)))
        total = total + position_aware(position, encoder.norm(x))
    return total


def decode(network, tokens, patches):
    decoder, width = network.decoder, network.design.width
    columns = torch.arange(width)
    angles = torch.arange(tokens.shape[1])[:, None] / 10_000 ** (columns // 2 * 2 / width)
    positions = torch.where(columns % 2 == 0, angles.sin(), angles.cos())
    x = decoder.dropout(decoder.embedding(tokens) * math.sqrt(width) + positions)
    for layer in decoder.layers:
        normed = layer.norms[0](x)
        x = x + layer.dropout(attend(layer.to_words, normed, normed, causal=True))
        x = x + layer.dropout(attend(layer.to_patches, layer.norms[1](x), patches))
        x = x + layer.dropout(layer.feed_forward(layer.norms[2](x)))
    return decoder.output(decoder.norm(x))


def loss(network, bag, report):
    inputs = torch.cat([torch.tensor([START]), report[:-1]])
    logits = decode(network, inputs[None], encode(network, bag))
    return functional.cross_entropy(logits[0].float(), report)


@torch.no_grad()
def write(network, bag, max_tokens):
    patches, size = encode(network, bag), network.design.beams
    beams, best = [(0.0, [START])], (-math.inf, [])
    for length in range(1, max_tokens + 1):
        prefixes = torch.tensor([tokens for _, tokens in beams])
        logits = decode(network, prefixes, patches.repeat(len(beams), 1, 1))[:, -1]
        candidates = []
        for (score, tokens), chances in zip(beams, logits.log_softmax(dim=-1), strict=True):
            trigrams = zip(tokens, tokens[1:], tokens[2:], strict=False)
            repeats = [c for a, b, c in trigrams if [a, b] == tokens[-2:]]
            chances[[START, UNKNOWN, *repeats, *([END] if length == 1 else [])]] = -math.inf
            top = chances.topk(size)
            pairs = zip(top.values.tolist(), top.indices.tolist(), strict=True)
            candidates += [(score + chance, [*tokens, word]) for chance, word in pairs]
        kept = sorted(candidates, reverse=True)[:size]
        beams = [each for each in kept if each[1][-1] != END and length < max_tokens]
        best = max([best, *(each for each in kept if each not in beams)])
        if not beams or beams[0][0] <= best[0]:
            break
    return best[1][1:]
