"""Pieces of recommenders, point clouds, segmentation and positional encodings."""

import math

import pytest
import torch
from compiled import compare, through_dynamo
from torch import nn
from torch.nn import functional as F

import dtypec


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_sparse_gradient_of_one_row_has_eagers_strides():
    table = nn.Embedding(9, 8, sparse=True)

    def interact(ids, dense):
        features = torch.stack([dense, table(ids)], 1)
        return (features @ features.mT).sum()

    args = torch.tensor([3]), torch.randn(1, 8)
    ours, eager = (
        torch.autograd.grad(f(*args), table.weight)[0]._values()
        for f in (through_dynamo(interact, dynamic=True), interact)
    )
    torch.testing.assert_close(ours, eager)
    assert ours.stride() == eager.stride()


def test_an_integer_argument_that_changes_is_fused_and_may_turn_negative():
    def f(x, keep):
        return x[-keep:].relu() * keep

    run, x = through_dynamo(f, dynamic=True), torch.randn(9)
    for keep in (3, 5):
        torch.testing.assert_close(run(x, keep), f(x, keep))
    assert len(run.programs) == 1
    assert set(run.left) <= {"neg"}, run.reasons  # of the Python number
    for keep in (0, -2):
        torch.testing.assert_close(run(x, keep), f(x, keep))


def test_an_integer_whose_sign_follows_from_other_guards_is_fused():
    def loss(logits, labels, keep):
        return F.cross_entropy((logits[:, -keep:] * 2).view(-1, 5), labels.view(-1))

    run = compare(
        loss, torch.randn(3, 4, 5), torch.randint(5, (3, 4)), 0, dynamo=True, dynamic=True
    )
    assert set(run.left) <= {"neg"}, run.reasons


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_global_max_pool_picks_eagers_element_at_any_size(dynamic):
    def pools(x):
        whole = F.max_pool2d(x, x.shape[2:], 1, return_indices=True)
        return whole, F.adaptive_max_pool2d(x, 1, True), F.adaptive_max_pool1d(x[0], 1)

    x = torch.randint(4, (2, 3, 9, 11)).float()
    x[0, 0], x[0, 1, 2:4, 5] = -math.inf, math.nan
    assert not compare(pools, x.requires_grad_(), dynamic=dynamic).left


def test_maths_in_short_parts_of_a_concatenation_is_stored_first():
    def encode(x):
        return torch.cat([x.sin(), x.cos()], -1)

    def kernels(width):
        compare(encode, x := torch.randn(64, width))
        return str(dtypec.explain(encode, x))

    assert "region of 2 kernels" in kernels(3)
    assert "region of 1 kernel" in kernels(32)


def test_a_segmentation_loss_of_upsampled_logits():
    class Head(nn.Conv2d):
        def forward(self, x, labels):
            logits = F.interpolate(super().forward(x), labels.shape[1:], mode="bilinear")
            return F.cross_entropy(logits, labels)

    labels = torch.randint(5, (2, 12, 16))
    assert not compare(Head(4, 5, 1), torch.randn(2, 4, 3, 4), labels, dynamo=True).left


def test_bags_of_embeddings_are_exported_for_any_number_of_ids(tmp_path):
    table = torch.randn(9, 4)

    def bags(ids, offsets, weights):
        return (
            F.embedding_bag(ids, table, offsets, mode="mean", padding_idx=2),
            F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights),
            F.embedding_bag(ids, table, offsets, mode="sum", include_last_offset=True),
            F.embedding_bag(ids[:, None].expand(-1, 3), table),
        )

    def inputs(*offsets):
        return torch.arange(offsets[-1]) * 2 % 9, torch.tensor(offsets), torch.randn(offsets[-1])

    axes = {0: "ids"}, {0: torch.export.Dim("bags", min=2)}, {0: "ids"}
    files = dtypec.export(bags, inputs(0, 2, 5), tmp_path / "bags.dtg", dynamic_shapes=axes)
    model = dtypec.load(files.model, threads=1)
    for args in (inputs(0, 0, 1, 2, 7, 7, 12), inputs(0, 1)):
        torch.testing.assert_close(model(*args), bags(*args))
