"""Real architectures. compile_survey.py trains the whole zoo; these are two of them."""

import pytest
from compile_survey import survey


@pytest.mark.parametrize(("name", "setting"), [("Llama", "f32"), ("ViT", "autocast")])
def test_a_training_step_is_eagers_and_runs_in_our_kernels(name, setting):
    result = survey(name, setting)
    assert result.ok, (result.worst, result.error, result.bound, result.left)
