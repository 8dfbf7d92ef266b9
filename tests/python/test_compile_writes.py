"""Writes to a compiled graph's inputs."""

import pytest
import torch
from compiled import assert_same, compare, through_dynamo

from dtypec.binding.executable import Executable


@pytest.fixture
def workspaces(monkeypatch):
    """The bytes of workspace that each call was prepared with. A temporary would be there."""
    sizes, prepare = [], Executable.prepare

    def spy(executable, call):
        sizes.append(prepare(executable, call))
        return sizes[-1]

    monkeypatch.setattr(Executable, "prepare", spy)
    return sizes


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_dense_updates_need_no_temporary(workspaces):
    def update(average, total, image, transposed, cleared, x):
        average.lerp_(x, 0.25)
        total.view(-1).add_(x.flatten())
        image.mul_(0.5).add_(average)
        transposed.sub_(image[0, 0])
        cleared.zero_()

    image = randn(2, 3, 16, 32).contiguous(memory_format=torch.channels_last)
    matrices = randn(16, 32), randn(16, 32) + 1, image, randn(32, 16).t(), randn(5), randn(16, 32)
    run = compare(update, *matrices, dynamo=True, exact=True)
    assert run.left == []
    assert [(len(x.writes), x.outputs) for x in run.regions] == [(5, [])]
    assert workspaces == [0]


def test_a_cache_is_written_only_where_it_changes(workspaces):
    def decode(caches, position, key):
        caches[0].index_copy_(2, position, key)
        caches[1][:, :, position] = key
        caches[2][:, :, 3:5] = key
        caches[3][:, :, 7] += key[:, :, 0]
        caches[4][:, position, position] = key[:, 0]
        return [torch.linalg.cross(cache[..., :3], cache[..., 3:6]) for cache in caches[:2]]

    caches = [randn(2, 4, 512, 16) + index for index in range(5)]
    run = compare(decode, caches, torch.tensor([2, 1]), randn(2, 4, 2, 16), dynamo=True)
    writer = run.regions[0]
    assert len(writer.writes) == 5
    assert all(x.meta["val"].numel() < caches[0].numel() for x in writer.outputs)
    assert workspaces[0] < 4096


def test_one_cache_for_all_layers_is_never_copied(workspaces):
    def decode(cache, position, x):
        for layer in range(2):
            cache[layer, 0][:, position] = x
            cache[layer, 1, :, 1:2] += x
            x = (cache[layer, 0] * cache[layer, 1]).amax(1, keepdim=True)
        return x

    arguments = randn(2, 2, 4, 256, 8), torch.tensor([1]), randn(4, 1, 8)
    run = compare(decode, *arguments, dynamo=True, exact=True)
    assert run.left == ["copy_.default", "index_put_.default"]
    assert max(x.meta["val"].numel() for region in run.regions for x in region.outputs) == 32
    assert max(workspaces) < 4096


def test_old_and_new_values_are_each_what_eager_sees():
    def step(a, b, c, x):
        old = a.clone()
        a.add_(x)
        b.mul_(a)
        later = torch.linalg.cross(b, old) + old  # after PyTorch's op, it needs the old a
        swapped = c.clone()
        c.copy_(x)
        x.copy_(swapped)
        return later, b, b.clone(), torch.diagonal(c)

    run = compare(step, *(randn(3, 3) + index for index in range(4)), dynamo=True)
    assert "copy_.default" not in run.left


def test_inputs_that_share_memory():
    def update(a, b, c):
        a.add_(b)
        b.mul_(2)
        c.sub_(1)
        return a + c

    def views(x):
        return x[0, ::2], x[1, :4], x[2, 1::2]

    ours, eager = randn(3, 8), randn(3, 8)
    assert_same(through_dynamo(update)(*views(ours)), update(*views(eager)), exact=True)
    assert_same(ours, eager, exact=True)
    assert_same(through_dynamo(update)(*[ours] * 3), update(*[eager] * 3), exact=True)
    assert_same(ours, eager, exact=True)


def test_a_write_counts_one_version_and_a_bad_index_writes_nothing():
    def put(cache, index, x):
        cache.index_copy_(0, index, x)
        cache.index_copy_(0, index + 1, x * 2)

    cache, run = torch.zeros(4, 8), through_dynamo(put)
    run(cache, torch.tensor([1]), randn(1, 8))
    assert cache._version == 1
    before = cache.clone()
    with pytest.raises(IndexError):
        run(cache, torch.tensor([9]), randn(1, 8))
    assert_same(cache, before, exact=True)


def test_running_statistics_in_training():
    model = torch.nn.BatchNorm1d(8)
    run = compare(model, randn(16, 8).requires_grad_(), dynamo=True)
    assert "copy_.default" not in run.left
    assert sum(len(region.writes) for region in run.regions) == 3


def test_backward_sees_an_input_as_it_was_before_a_write():
    def step(x, mean, window, labels):
        hidden = x * (mean * 2) + x * (window[1:].t() + 1)
        mean.add_(1)
        window[2] = 5
        return hidden, torch.nn.functional.cross_entropy(hidden, labels)

    def scale_afterwards(logits, labels):
        loss = torch.nn.functional.cross_entropy(logits, labels)
        logits.mul_(3)
        return loss

    def gradient(function):
        logits = randn(8, 8).requires_grad_()
        return torch.autograd.grad(function(logits * 1, torch.arange(8)), logits)

    x = randn(8, 8).requires_grad_()
    compare(step, x, randn(8, 8) + 1, randn(9, 8), torch.arange(8), dynamo=True)
    assert_same(gradient(through_dynamo(scale_afterwards)), gradient(scale_afterwards))


def test_both_passes_write_to_one_input():
    class Counted(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            ctx.save_for_backward(count)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].add_(1), None

    def step(x, count):
        return Counted.apply(x, count.mul_(2))

    compare(step, randn(8).requires_grad_(), randn(8) + 1, dynamo=True)


def test_a_write_to_a_result_that_backward_reads_is_noticed():
    def head(x, weight, bias):
        logits = torch.nn.functional.linear(x, weight, bias)
        return (logits * 2).sin().sum(), logits[:, -1]

    arguments = randn(2, 4, 8), randn(8, 8).requires_grad_(), randn(8)
    loss, last = compare(head, *arguments, dynamo=True, rtol=1e-4, atol=1e-4)(*arguments)
    last.div_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
