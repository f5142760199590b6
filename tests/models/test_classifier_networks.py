import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from icl_eval.models.classifiers.network import CLASSIFIERS, Classifier
from icl_eval.models.classifiers.transmil import nystrom_attention


def classifier(kind, **options):
    torch.manual_seed(0)
    return Classifier(kind, features=5, width=12, classes=3, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_every_weight_learns_from_bags_of_any_size(kind, dtype):
    network = classifier(kind, checkpointing=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        loss = network([torch.randn(n, 5) for n in (1, 2, 3, 300)], torch.tensor([0, 1, 2, 0]))
    loss.backward()
    assert all(0 < each.grad.norm() < torch.inf for each in network.parameters())


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_only_transmil_sees_the_order_of_patches(kind):
    network, bag = classifier(kind).eval(), torch.randn(25, 5)
    same = torch.allclose(network.log_chances(bag), network.log_chances(bag.flip(0)), atol=1e-6)
    assert same == (kind != "transmil")


def test_nystrom_attention_is_near_exact_attention_on_smooth_bags():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 1, 2, 16, 8).repeat_interleave(48, dim=3)
    exact = scaled_dot_product_attention(queries, keys, values)
    error = (nystrom_attention(queries, keys, values) - exact).norm()
    assert error < 0.5 * (values.mean(dim=2, keepdim=True) - exact).norm()
