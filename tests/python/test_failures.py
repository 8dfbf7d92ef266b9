"""A check that saw nothing, or that met a bug of its own, does not pass."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import dtypec
from dtypec import language
from dtypec.from_jax.primitives import TRANSLATIONS
from dtypec.from_torch.table import RULES


@pytest.mark.parametrize("x", [np.ones(2), torch.ones(2), jnp.ones(2)], ids=type)
def test_assert_clean_fails_if_no_op_was_traced(x):
    assert "No op was traced" in str(dtypec.check(lambda x: x, x))
    with pytest.raises(AssertionError, match="No op was traced"):
        dtypec.assert_clean(lambda x: x, x, allow_warnings=True)


def raising(kind):
    def translate(call, x):
        raise kind("planted")

    return translate


FAULTS = {
    "TypeError: planted": raising(TypeError),
    "ValueError: planted": raising(ValueError),
    "KeyError: 'planted'": raising(KeyError),
    "reshape": lambda call, x: language.reshape(x, (7,)),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("framework", [torch, jnp], ids=["torch", "jax"])
def test_a_faulty_translation_fails_the_check_unless_it_is_waived(framework, fault, monkeypatch):
    monkeypatch.setitem(RULES, "sin", dataclasses.replace(RULES["sin"], translate=FAULTS[fault]))
    monkeypatch.setitem(TRANSLATIONS, "sin", FAULTS[fault])

    def forgiving(x):
        try:
            return framework.sin(x)
        except Exception:  # noqa: BLE001
            return x + 1

    def waived(x):
        return framework.sin(x)  # dtypec: ignore[internal-error]

    words = rf"test_failures.py:\d+.* failed to translate this sin: .*{fault}"
    with pytest.raises(dtypec.DtypecError, match=words):
        dtypec.check(forgiving, framework.ones(2))
    assert dtypec.check(waived, framework.ones(2)).trusted_ops == {"sin": 1}


def test_an_overload_without_a_translation_is_taken_on_trust():
    def step(x, start):
        x.sum().topk(1), F.linear(x, x)
        return torch.square(input=x), x.narrow(0, start, 1)

    report = dtypec.check(step, torch.ones(4), torch.tensor(1))
    assert report.trusted_ops == {"topk": 1, "square": 1, "narrow": 1}
