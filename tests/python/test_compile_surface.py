"""torch.compile's back end runs wherever eager PyTorch does."""

import pytest
import torch
from compiled import compare


@pytest.mark.parametrize("dynamo", [False, True])
def test_an_op_without_a_kernel_runs_between_regions(dynamo):
    x = torch.randn(4, 6, requires_grad=True)
    run = compare(lambda x: torch.special.i0(x * 2).sin(), x, dynamo=dynamo)
    assert "i0.default" in run.left
    assert len(run.regions) >= 2
