import weakref

import pytest
import torch
from torch.nn.functional import linear, pad, scaled_dot_product_attention

from icl_eval.backbones.engine import attention
from icl_eval.backbones.engine.drafting import Drafter
from icl_eval.support import kernels
from tests.backbones.sweeps import ask, sweep


@pytest.mark.parametrize("masked", [0, 4, 11])
def test_product_attention_equals_torch(masked, monkeypatch):
    monkeypatch.setattr(kernels, "SCORES_AT_ONCE", 200)
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 11, 8), torch.randn(2, 3, 11, 4)
    mask = pad(torch.randn(1, 3, 5, masked), (11 - masked, 0))

    last_keys = mask[..., -masked:] if masked else None

    torch.testing.assert_close(
        kernels.attend_by_products(query, key, value, attn_mask=last_keys, scale=0.3),
        scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=0.3),
    )


def test_rounded_shapes_change_no_text(tiny, data, tmp_path, monkeypatch):
    folder = tiny("gemma3")
    texts, prompts, _ = sweep(data, folder, tmp_path / "run")
    monkeypatch.setattr(attention, "products_beat_fused_attention", lambda *_: True)

    assert ask(folder, prompts) == texts


def test_packed_weights_give_the_same_output():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(20, 33), torch.nn.Linear(33, 7, bias=False))
    inputs = torch.randn(2, 20, 5).transpose(1, 2)
    with torch.no_grad():
        expected = network(inputs)
        kernels.pack_linears(network)
        torch.testing.assert_close(network(inputs), expected)


@pytest.mark.skipif(not kernels._packable(), reason="This processor packs no weights.")
def test_packing_frees_a_weight_and_a_model_can_still_read_it():
    layer, inputs = torch.nn.Linear(70, 33).requires_grad_(False), torch.randn(2, 70)
    original, values, expected = weakref.ref(layer.weight), layer.weight.clone(), layer(inputs)
    kernels.pack_linears(layer)

    assert original() is None
    assert (layer.weight.shape, layer.weight.dtype) == (values.shape, values.dtype)
    assert "plain" not in vars(layer.weight)
    with torch.inference_mode():
        torch.testing.assert_close(linear(inputs, layer.weight, layer.bias), expected)
        assert torch.equal(layer.weight.T[3:], values.T[3:])
        assert torch.equal(layer.weight.data, values)


def test_a_guess_continues_the_last_match_and_goes_round_a_loop():
    assert Drafter([1, 2, 3, 4, 5, 6, 7, 9, 1, 2, 3]).guess(10) == [4, 5, 6]
    assert Drafter([8, 9] * 5).guess(5) == [8, 9, 8, 9, 8]
    assert Drafter([1, 2, 3]).guess(10) == []
