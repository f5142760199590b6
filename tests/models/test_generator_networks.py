import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nltk import ngrams
from scipy.signal import correlate2d
from torch.nn.functional import scaled_dot_product_attention

from benchmarks import migen_plain as plain
from icl_eval.models.dropout import Dropout
from icl_eval.models.generators import attention
from icl_eval.models.generators.design import Design
from icl_eval.models.generators.network import GENERATORS, Generator, in_batches
from icl_eval.models.generators.position import PositionAware
from icl_eval.models.generators.vocabulary import END, START, UNKNOWN, Vocabulary


def generator(kind, *, words=12, seed=0, checkpointing=False, **sizes):
    torch.manual_seed(seed)
    design = Design(**{"width": 16, "heads": 2, "layers": 2, "feed_forward": 24, **sizes})
    return Generator(kind, design, features=5, words=words, checkpointing=checkpointing).eval()


def gradient(network, loss):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(network.parameters()))])


@pytest.mark.parametrize("patches", [1, 2, 9, 10, 50, 230])
def test_pam_equals_its_formula(patches):
    torch.manual_seed(0)
    module, x = PositionAware(3).double(), torch.randn(patches, 3).double()
    side = math.ceil(math.sqrt(patches))
    grid = np.vstack([x, np.zeros((side * side - patches, 3))]).reshape(side, side, 3)
    expected = grid.copy()
    for layer, channel in itertools.product(module.convolutions, range(3)):
        kernel = layer.weight[channel, 0].detach().numpy()
        padded = np.pad(grid[..., channel], len(kernel) // 2)
        expected[..., channel] += correlate2d(padded, kernel, "valid") + layer.bias[channel].item()

    assert [layer.kernel_size[0] for layer in module.convolutions] == [3, 7, 13]
    np.testing.assert_allclose(module(x).detach(), expected.reshape(-1, 3)[:patches])


@pytest.mark.parametrize("block_trigrams", [False, True])
@pytest.mark.parametrize("kind", GENERATORS)
def test_a_wide_beam_equals_exhaustive_search(kind, block_trigrams):
    limit, words = 6, (3, 4)
    reports = [[*body, END] for n in range(1, limit) for body in itertools.product(words, repeat=n)]
    reports += map(list, itertools.product(words, repeat=limit))
    if block_trigrams:
        trigrams = [list(zip(r, r[1:], r[2:], strict=False)) for r in reports]
        reports = [r for r, own in zip(reports, trigrams, strict=True) if len({*own}) == len(own)]
    lengths = set()
    for seed in range(4):
        network = generator(kind, words=5, seed=seed, beams=100, block_trigrams=block_trigrams)
        network.requires_grad_(False)
        network.decoder.output.weight.mul_(4)
        network.decoder.output.bias[END] -= seed**3  # From short reports to cut ones.
        bags = [3 * torch.randn(size, 5) for size in (4, 7)]
        targets = torch.tensor([r + [START] * (limit - len(r)) for r in reports])
        inputs = torch.cat([torch.full_like(targets[:, :1], START), targets[:, :-1]], dim=1)
        expected = []
        for bag in bags:
            read = network.read([bag] * len(reports))
            chances = network.decoder(inputs, read.context, read.state)[0].log_softmax(dim=-1)
            scores = (chances.gather(2, targets[..., None])[..., 0] * (targets != START)).sum(dim=1)
            expected.append(reports[scores.argmax()])

        assert network.write(network.read(bags), limit) == expected
        lengths |= set(map(len, expected))
    assert len(lengths) > 1


@pytest.mark.parametrize("seed", range(4))
def test_three_beams_write_what_the_plain_search_writes(seed):
    network, bags = generator("migen", seed=seed), [torch.randn(n, 5) for n in (3, 30, 11)]
    network.decoder.output.bias.data[END] -= seed / 3
    network.decoder.output.bias.data[UNKNOWN] += 5

    written = network.write(network.read(bags), 25)

    assert written == [plain.write(network, bag, 25) for bag in bags]
    assert not any(UNKNOWN in tokens for tokens in written)


@pytest.mark.parametrize(("checkpointing", "patches"), [(False, 60), (True, 3), (False, 300)])
def test_a_training_step_equals_the_plain_one_with_the_same_dropout(checkpointing, patches):
    network = generator("migen", checkpointing=checkpointing).train()
    bag, report = torch.randn(patches, 5), torch.tensor([4, 7, 7, 3, END])
    torch.manual_seed(1)
    ours = network([bag], [report])
    torch.manual_seed(1)
    theirs = plain.loss(network, bag, report)

    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(gradient(network, ours), gradient(network, theirs))


@pytest.mark.parametrize("kind", GENERATORS)
def test_padding_changes_nothing(kind):
    network = generator(kind, dropout=0).train()  # Only a training batch is filled up.
    bags = [torch.randn(n, 5) for n in (1, 17, 17, 40, 5)]
    network.decoder.output.bias.data[END] -= 1
    reports = [torch.randint(1, 12, (n,)) for n in (9, 2, 5, 1, 7)]
    together = network(bags, reports)
    alone = sum(network([bag], [r]) for bag, r in zip(bags, reports, strict=True)) / len(bags)

    torch.testing.assert_close(together, alone)
    torch.testing.assert_close(gradient(network, together), gradient(network, alone))
    each = [network.write(network.read([bag]), 12)[0] for bag in bags]
    assert network.write(network.read(bags), 12) == each


@pytest.mark.parametrize("share", [0.1, 0.75])
def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean(share):
    torch.manual_seed(0)
    kept = Dropout(share)(torch.ones(20_001, 4))
    np.testing.assert_allclose((kept == 0).float().mean(dim=0), share, atol=0.015)
    np.testing.assert_allclose(kept.unique(), [0, 1 / (1 - share)], rtol=1e-4)


@pytest.mark.parametrize("kind", GENERATORS)
def test_gradients_add_up_over_passes(kind):
    network, batch = generator(kind), ([torch.randn(9, 5)], [torch.tensor([4, 5, END])])
    for _ in range(2):
        network(*batch).backward()
    added = torch.cat([each.grad.flatten() for each in network.parameters()])
    torch.testing.assert_close(added, 2 * gradient(network, network(*batch)))


@pytest.mark.parametrize("kind", GENERATORS)
def test_only_migen_sees_the_order_of_patches(kind):
    network, bag, report = generator(kind), torch.randn(25, 5), [torch.tensor([4, 5, END])]
    change = network([bag], report) - network([bag[torch.randperm(25)]], report)
    assert (change.abs() > 1e-5) == (kind == "migen")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_keeps_no_attention_matrix(dtype):
    network, patches, sizes = generator("migen", layers=1).train(), 1100, []
    with (
        torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t),
        torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16),
    ):
        network([torch.randn(patches, 5)], [torch.tensor([4, END])])
    assert max(sizes) < patches**2 / 10


def test_attention_by_blocks_equals_torchs_forwards_and_backwards(monkeypatch):
    monkeypatch.setattr(attention, "QUERIES_AT_ONCE", 4)
    torch.manual_seed(0)
    operands = [torch.randn(2, 3, n, 8).double().requires_grad_() for n in (10, 13, 13)]
    ours = attention.BlockAttention.apply(*operands)
    theirs = scaled_dot_product_attention(*operands, scale=1)
    weights = torch.randn_like(ours)

    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, operands, weights) for y in (ours, theirs)))


def test_batches_stay_small_once_padded():
    sizes = [1] * 40 + [30_000, 1, 50_000, 10_000, 10_000]
    batches = list(in_batches((str(n), torch.empty(size, 0)) for n, size in enumerate(sizes)))
    assert [len(batch) for batch in batches] == [32, 8, 1, 1, 1, 2]


@given(st.text(st.sampled_from("ab1Zé_ \n.,:()-/'%<>")) | st.text())
def test_a_report_of_known_words_comes_back_as_it_was(report):
    vocabulary = Vocabulary.of([report], min_count=1)
    assert vocabulary.decode(vocabulary.encode(report)) == " ".join(report.split())


def test_rare_words_are_unknown_and_a_report_cannot_spell_a_reserved_token():
    vocabulary = Vocabulary.of(["tumour <end> 2.5 cm"] * 3 + ["rare"] * 2, min_count=3)
    assert vocabulary.encode("rare") == [UNKNOWN, END]
    assert END not in vocabulary.encode("tumour <end> 2.5")[:-1]
    assert "2.5" in vocabulary.words


def reward(report, examples):
    """By counting: the phrases shared with each example, clipped as BLEU clips them."""
    examples = [[START, *example[:-1]] for example in examples]
    if not examples:
        return 0
    rewarded = math.ceil(np.mean([len(example) for example in examples])) - 1
    written = report[:rewarded]
    shared = [
        Counter(ngrams([START, *written][n == 1 :], n)) & Counter(ngrams(example, n))
        for example in examples
        for n in (1, 2, 3, 4)
    ]
    return sum(each.total() for each in shared) / len(examples) + len(written) / 3


@pytest.mark.parametrize("kind", ["migen", "att-lstm"])
@pytest.mark.parametrize("seed", range(4))
def test_with_examples_a_wide_beam_finds_the_best_sum_of_likelihood_and_reward(kind, seed):
    limit, words, draw = 6, (3, 4), np.random.default_rng(seed)
    reports = [[*body, END] for n in range(1, limit) for body in itertools.product(words, repeat=n)]
    reports += map(list, itertools.product(words, repeat=limit))
    sizes = {"beams": 100, "block_trigrams": False, "example_weight": 2}
    network = generator(kind, words=5, seed=seed, **sizes).requires_grad_(False)
    bags = [3 * torch.randn(size, 5) for size in (4, 7, 2, 5)]
    examples = [
        [[*draw.choice([3, 3, 4, 4, UNKNOWN], draw.integers(2, 9)).tolist(), END] for _ in range(k)]
        for k in (3, 0, 1, 5)
    ]

    def total(bag, report, own):
        likelihood = -len(report) * network.loss(network.read([bag]), [torch.tensor(report)])
        return float(likelihood) + 2 * reward(report, own)

    written = network.write(network.read(bags), limit, examples=examples)

    for bag, report, own in zip(bags, written, examples, strict=True):
        best = max(total(bag, each, own) for each in reports)
        assert total(bag, report, own) == pytest.approx(best, abs=1e-4)
    assert written != network.write(network.read(bags), limit)
