"""Norms, losses, reductions, indexing and layout under torch.compile, against eager PyTorch.

Each table of cases is one graph, with its gradients. A case is a function and its arguments.
"""

import operator

import pytest
import torch
from compiled import assert_same, compare, no_fallback, through_fx, with_gradients

from dtypec.torch_compile.program import Program

F, aten, T = torch.nn.functional, torch.ops.aten, torch.tensor


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def ids(count, *shape, low=0):
    return torch.randint(low, count, shape)


def check(cases, dynamic=False, **options):
    """Autograd's own formulas have a few in-place ops, which only AOTAutograd makes pure."""

    def run(arguments):
        return {name: with_gradients(cases[name][0])(*arguments[name]) for name in cases}

    arguments = {name: case[1:] for name, case in cases.items()}
    compiled = through_fx(run, arguments, dynamic=dynamic)
    assert [name for name in compiled.left if "_." not in name] == []
    assert_same(compiled(arguments), run(arguments), **options)


def test_moving_elements_is_exact():
    cases = {
        "steps": (lambda x: x[1::3, :-2:2].clone(), leaf(8, 9)),
        "nothing": (lambda x: x[:, 4:2:3].clone(), leaf(5, 9)),
        "select": (lambda x: x[:, -2].clone(), leaf(5, 9, 3)),
        "diagonal": (lambda x: x.diagonal(-1, 2, 0).clone(), leaf(5, 3, 7)),
        "windows": (lambda x: x.unfold(1, 2, 3).clone(), leaf(5, 11)),
        "slice_scatter": (lambda x, y: x.slice_scatter(y, 1, 2, 5), leaf(4, 9), leaf(4, 3)),
        "every third": (lambda x, y: x.slice_scatter(y, 1, 1, None, 3), leaf(4, 9), leaf(4, 3)),
        "cat": (lambda *xs: torch.cat(xs, -2), torch.empty(0), leaf(4, 9), ids(5, 3, 9)),
        "roll": (lambda x: x.flip(0).roll((-1, 7), (0, 1)).tril(1), leaf(4, 5)),
        "crop": (lambda x: F.pad(x, (2, -1, 0, 3), value=1.5), leaf(3, 4, 5)),
        "reflect": (lambda x: F.pad(x, (2, 1, 0, 3), "reflect"), leaf(2, 4, 130)),
        "replicate": (lambda x: F.pad(x, (2, 1, 0, 3), "replicate"), leaf(2, 4, 130)),
    }
    check(cases, rtol=0, atol=0)


def test_assignments_to_slices_are_fused():
    def shifted(x):
        y = x * 2
        y[:, 1:] = x[:, :-1]
        y[:, ::2, 0] += 3
        return y

    assert compare(shifted, leaf(3, 9, 6), dynamo=True, exact=True).left == []


def test_reductions():
    masked = T([[-torch.inf] * 3, [0.5, -torch.inf, 2]], requires_grad=True)
    cases = {
        "empty": (lambda x: x.sum(1), leaf(3, 0)),
        "scalar": (lambda x: x.softmax(0), leaf()),
        "ties": (lambda x: tuple(x.max(1)), ids(3, 4, 20).float().requires_grad_()),
        "no axes": (lambda x: (x.any(dim=()), x.byte().all(0)), ids(2, 3, 4)),
        "var": (lambda x: x.var(1), leaf(3, 40)),
        "cumsum": (lambda x: x.cumsum(1), leaf(3, 50)),
        "stable": (lambda x: tuple(x.sort(stable=True)), ids(3, 2, 40).float()),
        "columns": (lambda x: x.log_softmax(0), leaf(7, 20)),
        "masked": (lambda x: aten._safe_softmax(x, -1), masked),
    }
    check(cases)


def test_norms():
    def group_norm(x, *parameters):
        return F.group_norm(x.permute(0, 3, 1, 2), 2, *parameters)

    cases = {
        "layer": (lambda x, *p: F.layer_norm(x, (40,), *p), leaf(3, 100, 40), leaf(40), leaf(40)),
        "plain": (lambda x: F.layer_norm(x, x.shape[1:]), leaf(3, 7, 9)),
        "channels-last": (group_norm, leaf(3, 5, 7, 8), leaf(8), leaf(8)),
        "weight": (torch._weight_norm, leaf(6, 5, 3), leaf(6, 1, 1)),
    }
    check(cases, strides=False, rtol=1e-5, atol=3e-5)  # a gradient sums 300 terms


def test_the_gpus_rms_norm():
    """The CPU has no such kernels, so the graph is written out, and compared with the composite."""
    x, weight, grad = leaf(3, 5, 40), leaf(40), torch.randn(3, 5, 40)
    y = F.rms_norm(x, (40,), weight, 1e-3)
    gradients = torch.autograd.grad(y, (x, weight), grad)
    rstd = (x.square().mean(-1, keepdim=True) + 1e-3).rsqrt()

    graph = torch.fx.Graph()

    def noted(node, value):
        node.meta["val"] = value
        return node

    def results(target, arguments, values):
        node = noted(graph.call_function(target, arguments), values)
        items = (graph.call_function(operator.getitem, (node, i)) for i in range(len(values)))
        return list(map(noted, items, values))

    given = x, weight, grad
    a, b, g = (noted(graph.placeholder(f"x{i}"), each) for i, each in enumerate(given))
    forward = results(aten._fused_rms_norm.default, (a, [40], b, 1e-3), (y, rstd))
    arguments = g, a, [40], forward[1], b, [True, True]
    graph.output(forward + results(aten._fused_rms_norm_backward.default, arguments, gradients))
    with no_fallback():
        actual = Program(torch.fx.GraphModule({}, graph)).function([t.detach() for t in given])
    assert_same(list(actual), [y, rstd, *gradients])


def test_a_language_models_head_keeps_f32_statistics_and_no_log_probabilities():
    def head(x, weight, targets):
        logits = F.layer_norm(x, (48,), weight)
        return F.cross_entropy(logits.float(), targets)

    arguments = leaf(6, 48, dtype=torch.bfloat16), torch.randn(48), ids(48, 6)
    compiled = compare(head, *arguments, dynamo=True)
    assert compiled.left == []
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
        compiled(*arguments)
    assert {x.dtype for x in saved if x.shape == (6, 48)} == {torch.bfloat16}
    assert {x.dtype for x in saved if x.shape == (6, 1)} == {torch.float32}


def test_losses():
    targets = T([3, -100, 0, 7, 7])
    cases = {
        "weights": (F.cross_entropy, leaf(5, 9), targets, torch.rand(9)),
        "all ignored": (F.nll_loss, leaf(2, 4), T([-100, -100])),
        "pixels": (
            lambda x, t: F.nll_loss(x, t, ignore_index=2, reduction="none"),
            leaf(2, 4, 3, 5),
            ids(4, 2, 3, 5),
        ),
        "smooth": (lambda x, y: F.smooth_l1_loss(x, y, beta=0.7), leaf(7, 9), torch.randn(7, 9)),
        "binary": (F.binary_cross_entropy, torch.rand(9).requires_grad_(), torch.rand(9)),
    }
    check(cases)


def test_indexing():
    apart = ids(5, 2, 1, low=-5), ids(4, 6)
    cases = {
        "padding": (lambda w, t: F.embedding(t, w, padding_idx=2), leaf(4, 40), ids(4, 3, 7)),
        "apart": (lambda x, i, j: x[:, i, :, j], leaf(2, 5, 3, 4), *apart),
        "gather": (lambda x, i: x.gather(1, i), leaf(3, 9, 4), ids(9, 2, 7, 4)),
        "copy": (lambda x, i, y: x.index_copy(-2, i, y), leaf(3, 9, 4), T([4, 1]), leaf(3, 2, 4)),
        "mask": (
            lambda x, m, y: aten.index_put(x, [None, m], y, True),
            torch.randn(5, 3),
            T([True, False, True]),
            T(2.0),
        ),
    }
    check(cases)


def test_bf16_is_rounded_where_eager_rounds():
    x, y = leaf(8, 48, dtype=torch.bfloat16), torch.rand(8, 48, dtype=torch.bfloat16)
    cases = {
        "log_softmax": (lambda x: x.log_softmax(-1), x),
        "mse": (lambda x, y: F.mse_loss(x, y, reduction="none"), x, y),
        "logits": (
            lambda x, y: F.binary_cross_entropy_with_logits(x, y, reduction="none"),
            x.detach(),
            y,
        ),
    }
    check(cases, rtol=0, atol=0)


def test_new_sizes():
    def loss(table, tokens, weight):
        x = F.embedding(tokens, table)
        x = F.layer_norm(torch.cat([x[:, 1:], x[:, :1]], 1), x.shape[-1:], weight)
        return F.cross_entropy(x.flatten(0, 1), tokens.flatten())

    step = with_gradients(loss)
    table, weight = leaf(11, 16), leaf(16)
    compiled = through_fx(step, table, ids(11, 3, 5), weight, dynamic=True)
    assert compiled.left == []
    for shape in (3, 5), (9, 40):
        tokens = ids(11, *shape)
        assert_same(compiled(table, tokens, weight), step(table, tokens, weight))


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x, i: F.embedding(i, x), [0, 3], [0, -1]),
        (lambda x, i: x.gather(0, i[:, None]), [0, 3], [-1, 0]),
        (lambda x, i: x[i[:1], i[1:]], [-4, 2], [0, 3]),  # the merged place, 3, is in range
        (lambda x, i: F.nll_loss(x[:2], i), [2, -100], [2, -1]),
        (lambda x, i: F.binary_cross_entropy(i * 1.0, x[0, :2]), [0, 1], [0, 2]),
    ],
)
def test_what_eager_refuses_is_refused(function, good, bad):
    x = torch.rand(4, 3)
    compiled = compare(function, x, T(good))
    assert compiled.left == []
    with pytest.raises((IndexError, RuntimeError)) as expected:
        function(x, T(bad))
    with pytest.raises(expected.type):
        compiled(x, T(bad))


def test_the_order_of_ties_is_left_to_pytorch():
    x = ids(2, 4, 50).float()
    assert compare(lambda x: (*x.topk(3), *x.sort()), x).left == ["sort.default", "topk.default"]
    assert compare(lambda x: (x.topk(3).values, x.sort().values), x).left == []
