import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM, LlamaConfig, MistralConfig

from icl_eval.training.pathgenic import attention


@pytest.mark.parametrize(("tokens", "key_heads"), [(1, 2), (128, 6), (300, 2)])
def test_values_and_gradients_are_those_of_torchs_attention(tokens, key_heads):
    torch.manual_seed(0)
    shapes = [(2, heads, tokens, 8) for heads in (6, key_heads, key_heads)]
    given = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    ours = attention.causal_products(*given, scale=0.3)
    theirs = scaled_dot_product_attention(*given, is_causal=True, scale=0.3, enable_gqa=True)

    torch.testing.assert_close(ours, theirs.transpose(1, 2))
    gradients = [torch.autograd.grad(each.square().sum(), given) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("kind", "more"), [(LlamaConfig, {}), (MistralConfig, {"sliding_window": 4})]
)
def test_a_model_gives_the_same_logits_with_it(kind, more):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "vocab_size": 9}
    config = kind(num_attention_heads=4, num_key_value_heads=2, **sizes, **more)
    model, ids = AutoModelForCausalLM.from_config(config), torch.randint(9, (2, 140))
    expected = model(ids).logits

    model.config._attn_implementation = attention.NAME

    torch.testing.assert_close(model(ids).logits, expected)
