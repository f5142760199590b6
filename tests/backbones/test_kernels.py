import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from icl_eval.backbones.engine import attention
from icl_eval.backbones.engine.drafting import Drafter
from icl_eval.support import kernels
from tests.backbones.sweeps import ask, sweep


@pytest.mark.parametrize("masked", [False, True])
def test_product_attention_equals_torch(masked, monkeypatch):
    monkeypatch.setattr(kernels, "SCORES_AT_ONCE", 200)
    torch.manual_seed(0)
    query, key, value = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 11, 8), torch.randn(2, 3, 11, 4)
    mask = torch.randn(2, 1, 5, 11) if masked else None

    torch.testing.assert_close(
        kernels.attend_by_products(query, key, value, attn_mask=mask, scale=0.3),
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


def test_a_guess_continues_the_last_match_and_goes_round_a_loop():
    assert Drafter([1, 2, 3, 4, 5, 6, 7, 9, 1, 2, 3]).guess(10) == [4, 5, 6]
    assert Drafter([8, 9] * 5).guess(5) == [8, 9, 8, 9, 8]
    assert Drafter([1, 2, 3]).guess(10) == []
