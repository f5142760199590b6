"""A sampled text follows softmax(logits / T), and depends on its request and seed alone."""

from collections import Counter

import pytest
import torch
import transformers as tf
from scipy.stats import chisquare

import icl_eval
from icl_eval.backbones.engine import continuous
from icl_eval.backbones.engine.prompt import Unsupported
from icl_eval.backbones.engine.sampling import with_noise
from icl_eval.backbones.loading import open_models
from icl_eval.backbones.local import decoder
from icl_eval.backbones.protocol import ModelOptions, Request
from icl_eval.data.features.bags import Bags
from tests import tiny_models
from tests.backbones.sweeps import TOKENS, ask, chat
from tests.bags import finding_bags


def request(**sampling):
    return Request(id="a", messages=[], max_new_tokens=1, **sampling)


@pytest.mark.parametrize("temperature", [0.5, 2.0])
def test_successive_tokens_are_independent_draws_from_the_softmax(temperature):
    logits, seeds = torch.tensor([1.0, 0.5, 0.0, -torch.inf]), 2000
    draws = [(request(temperature=temperature, seed=s), at) for s in range(seeds) for at in (0, 1)]
    tokens = with_noise(logits.expand(len(draws), -1), draws).argmax(dim=1)
    seen = Counter(map(tuple, tokens.view(-1, 2).tolist()))
    chances = (logits[:3].double() / temperature).softmax(dim=0)

    counts = [seen[first, second] for first in range(3) for second in range(3)]
    assert chisquare(counts, seeds * chances.outer(chances).flatten()).pvalue > 1e-4


def test_neither_batch_nor_guesses_nor_fallback_change_a_sampled_text(tiny, monkeypatch):
    folder = tiny("llama")
    prompts = [
        {"messages": chat(text), "sampling": {"temperature": temperature, "seed": seed}}
        for text in ("Colon", "A longer prompt")
        for temperature, seed in ((0, 1), (0.7, 1), (0.7, 2**70), (1.5, -1))
    ]
    model, tokenizer = (
        tf.LlamaForCausalLM.from_pretrained(folder),
        tiny_models.load_processor(folder),
    )

    def one_at_a_time(messages, sampling):
        def noisy(logits, place):
            return with_noise(logits, [(request(**sampling), place)])

        return tiny_models.stock_text(model, tokenizer, messages, TOKENS, adjust=noisy)

    expected, futures, held = [one_at_a_time(**prompt) for prompt in prompts], {}, []
    accept, feed = continuous.Batch._accept, continuous.Batch._feed

    def remember(self, sequence, best):
        if not self._options:  # Those are the trial's.
            futures.setdefault(sequence.job.request.id, sequence.output)
        held.append(sequence.guess[:3] == best[:3])
        return accept(self, sequence, best)

    def with_oracle(self, sequence):
        future = futures[sequence.job.request.id][len(sequence.output) :]
        sequence.drafter.guess = lambda most: [*future[:3], 5, *future[4:6]][:most]
        return feed(self, sequence)

    def refuse(*_):
        raise Unsupported("of the test")

    monkeypatch.setattr(continuous.Batch, "_accept", remember)
    assert len(set(expected)) == len(prompts)
    assert ask(folder, prompts) == expected
    held.clear()
    monkeypatch.setattr(continuous.Batch, "_feed", with_oracle)
    assert ask(folder, prompts) == expected
    assert sum(held) > len(prompts)
    monkeypatch.setattr(decoder, "try_out", refuse)
    assert ask(folder, prompts) == expected


@pytest.mark.parametrize("kind", ["migen", "pathgenic"])
def test_a_checkpoint_samples_by_seed_alone_also_after_it_is_closed(kind, tiny, tmp_path):
    data = finding_bags(tmp_path / "bags", cases=(4, 1, 2))
    small = {"width": 16, "heads": 2, "layers": 1, "epochs": 1, "dtype": "float32"}
    if kind == "pathgenic":
        small |= {"model": tiny("llama"), "k": 0, "context": "none", "tokens": 2}
        small |= {"alignment_epochs": 0, "validation_cases": 1, "report_words": 4}
    trained = icl_eval.train(kind, data, out=tmp_path / "checkpoint", **small)
    (model,) = open_models(trained, ModelOptions(dtype="float32"))
    bags = Bags(store=data.store, keys={case.id: case.features for case in data.cases})
    slide = {"type": "features", "id": data.cases[0].id, "stamp": ""}
    requests = [
        Request(
            id=str(seed),
            messages=[{"role": "user", "content": [slide]}],
            max_new_tokens=8,
            temperature=temperature,
            seed=seed,
            bags=bags,
        )
        for seed, temperature in enumerate((0, 0, 2, 2, 2))
    ]
    together = {result.id: result.text for result in model.generate(requests)}
    model.close()

    assert together["0"] == together["1"]
    assert len(set(together.values())) == 4
    assert together == {r.id: r.text for each in requests[::-1] for r in model.generate([each])}
