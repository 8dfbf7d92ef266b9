"""Matrix products and attention under torch.compile, and where a graph is cut into regions."""

import pytest
import torch
import torch.nn.functional as F
from compiled import compare, through_dynamo

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512")
    or torch.cpu._is_amx_tile_supported(),
    reason="products are left to PyTorch on this processor",
)


def small_integers(*shape, dtype=torch.float32):
    """Their sums are exact in f32, so the order of the additions does not show."""
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-8, 9, shape, generator=generator).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_products_round_once(dtype):
    def products(a, b, bias, whole, left, right):
        return [
            torch.addmm(bias, a, b),
            torch.addmm(whole, a, b, beta=0.5, alpha=2),
            torch.addmm(whole * torch.nan, a, b, beta=0),
            a.t() @ whole,
            whole @ b.t(),
            torch.baddbmm(bias, left, right),
            left.transpose(1, 2) @ left,
        ]

    shapes = (53, 301), (301, 19), (19,), (53, 19), (2, 9, 33), (2, 33, 19)
    run = compare(products, *(small_integers(*x, dtype=dtype) for x in shapes), rtol=0, atol=0)
    assert run.left == []


def test_products_in_f64_are_left_to_pytorch():
    a = small_integers(8, 8, dtype=torch.float64)
    assert compare(lambda a: a @ a + 1, a).left == ["mm.default"]


def test_attention_is_ours_unless_it_has_a_backward_pass():
    def attend(q, k, v, keep):
        attention = F.scaled_dot_product_attention
        return attention(q, k, v, is_causal=True), attention(q, k, v, keep, scale=0.5)

    torch.manual_seed(0)
    q, k, v = (torch.randn(2, 9, 4, 16).transpose(1, 2) for _ in range(3))
    keep = torch.rand(2, 1, 9, 9) > 0.3
    assert compare(attend, q, k, v, keep, dynamic=True).left == []
    left = compare(attend, q.requires_grad_(), k, v, keep).left
    assert left and all("flash_attention" in name for name in left)


def test_only_a_backward_graph_is_cut_between_products():
    layers = [torch.nn.Linear(48, 48) for _ in range(4)]
    run = compare(torch.nn.Sequential(*layers), torch.randn(12, 48), dynamo=True)
    forward, backward = (len(program.partition.steps) for program in run.programs)
    assert (forward, backward) == (1, 4)


def test_less_is_saved_for_the_backward_pass_than_in_eager():
    def saved_bytes(function):
        storages = {}

        def keep(x):
            storages[x.untyped_storage().data_ptr()] = x.untyped_storage().nbytes()
            return x

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
            function(torch.randn(64, 8))
        return sum(storages.values())

    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 8))
    activation = 64 * 32 * 4
    assert saved_bytes(through_dynamo(model)) <= saved_bytes(model) - activation
