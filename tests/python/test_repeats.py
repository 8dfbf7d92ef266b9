"""Repeated ops and calls add little to a trace, and change nothing in its report."""

import contextvars
import itertools
import os
import random
import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from support import mark, marks
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

import dtypec
from dtypec.from_torch import calls, repeats, tracer

BF16 = torch.bfloat16
BATCHES = 16
LATE = 12


@pytest.fixture(autouse=True)
def every_trace_is_long(monkeypatch):
    for module in (repeats, calls):
        monkeypatch.setattr(module, "SHORT_TRACE", 0)


def check(function, *args, **options):
    """The report must be that of a trace which records every op."""
    reports = []
    for is_whole in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            if is_whole:
                patch.setattr(repeats.Repeats, "is_possible", lambda self: False)
            reports.append(dtypec.check(function, *args, **options))
    report, whole = reports
    assert (str(report), report.guesses) == (str(whole), whole.guesses)
    return report


def work(function, *args):
    """How many ops reach the tracer, and how many statements they become."""
    seen, apply = [], tracer.Tracer.apply

    def counted(self, invocation):
        seen.append(self.trace)
        return apply(self, invocation)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracer.Tracer, "apply", counted)
        dtypec.assert_clean(function, *args)
    return len(seen), sum(bool(each.operands) for each in seen[0].statements)


def llama(layers):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "vocab_size": 8}
    return LlamaForCausalLM(LlamaConfig(num_hidden_layers=layers, **sizes)).eval()


class Block(nn.Module):
    def __init__(self, extra=lambda self, x: x):
        super().__init__()
        self.fc, self.extra, self.options = nn.Linear(4, 4), extra, SimpleNamespace(count=0)

    def forward(self, x):
        return self.fc(self.extra(self, x)).relu()  # fc


@torch.no_grad()
def evaluate(model, batches, between=lambda index: None):
    total = 0
    for index, batch in enumerate(batches):
        between(index)
        total += model(batch).sum()
    return total


def batches():
    return [torch.full((2, 4), float(index)) for index in range(BATCHES)]


# ---- Ops


def test_layers_and_steps_add_no_statements():
    def train(model, ids, steps):
        for _ in range(steps):
            model(ids, labels=ids).loss.backward()

    ids = torch.zeros(1, 4, dtype=torch.int64)
    assert work(train, llama(4), ids, 3)[1] == work(train, llama(6), ids, 4)[1]


@pytest.mark.parametrize("odd", [[LATE], range(LATE, BATCHES), range(1, BATCHES, 2)])
def test_late_layers_of_another_dtype(odd):
    model = nn.Sequential(*[Block() for _ in range(BATCHES)]).bfloat16()
    for index in odd:
        model[index].float()
    report = dtypec.check(model, torch.ones(2, 4, dtype=BF16))
    assert report.errors[0].module == f"{odd[0]}.fc"
    assert report.checked == 2 * BATCHES


def test_a_variable_stands_only_for_one_with_the_same_cause():
    def function(weight, a, b):
        parts = [x.exp().sin() for x in [a] * LATE + [b]]
        return parts[-1] @ weight

    (error,) = check(function, torch.ones(4, 4, dtype=BF16), *batches()[:2]).errors
    assert any('"b"' in note.message for note in error.notes)


@pytest.mark.parametrize(
    "make",
    [
        torch.full_like,
        lambda x, n: (torch.ones_like(x) * n).unsqueeze(0).clone(),
        lambda x, n: torch.tensor(n).neg().expand(4),
    ],
)
def test_a_late_number_that_overflows(make):
    def function(x):
        return [make(x, n).half() for n in [1.0] * LATE + [1e6]]  # cast

    assert [place for _, place in marks(check(function, torch.ones(4)))] == ["cast"]


def test_a_running_sum_that_passes_through_another_op():
    def function(x):
        total, term = torch.zeros((), dtype=BF16), x.mean()
        for _ in range(600):
            total = (total + term).detach()  # sum
        return total

    assert marks(dtypec.check(function, torch.ones(4, dtype=BF16))) == [("lost-update", "sum")]


@pytest.mark.parametrize("is_square", [False, True])
def test_tensors_with_one_variable_are_not_a_square(is_square):
    def function(x):
        *_, a, b = [torch.randn_like(x) for _ in range(LATE)]
        return (a * (a if is_square else b)).mean().rsqrt()

    assert len(check(function, torch.ones(4, 4096).half()).warnings) == is_square


def test_values_and_gradients_survive_repeats():
    def function(model, x):
        count = torch.zeros(())
        for _ in range(LATE):
            count = (count + 1).clone()
            model.zero_grad()
            model(x).sum().backward()
        assert count.item() == LATE
        assert all(weight.grad.dtype == torch.float32 for weight in model.parameters())

    assert not check(function, Block(), torch.ones(2, 4), autocast=BF16).findings


# ---- Calls


def test_evaluation_batches_cost_no_ops():
    def run(model, every):
        with torch.no_grad():
            for ids in every:
                output = model(ids, attention_mask=torch.ones_like(ids), labels=ids)
                assert output.past_key_values.get_seq_length() == 4
                assert output["logits"] is output.logits

    model, every = llama(2), [torch.randint(8, (1, 4)) for _ in range(2 * LATE)]
    assert work(run, model, every)[0] - work(run, model, every[:LATE])[0] == LATE  # ones_like
    check(run, model, every[:8])


def test_a_late_batch_of_another_dtype():
    every = batches()
    every[-1] = every[-1].double()
    assert marks(check(evaluate, Block(), every)) == [("operand-mismatch", "fc")]


FLAGS = {"dtype": torch.float32}
DTYPE = torch.float32
VARIABLE = contextvars.ContextVar("dtype", default=torch.float32)


class Settings:
    dtype = torch.float32


def imported(self):
    import late_settings

    return late_settings.dtype


def set_module(model):
    model.settings.dtype = BF16


def set_global(model):
    global DTYPE
    DTYPE = BF16


@pytest.mark.parametrize(
    ("read", "change"),
    [
        (lambda self: torch.float32, lambda model: model.bfloat16()),
        (lambda self: torch.float32 if self.training else BF16, lambda model: model.eval()),
        (lambda self: FLAGS["dtype"], lambda model: FLAGS.update(dtype=BF16)),
        (lambda self: DTYPE, set_global),
        (lambda self: Settings.dtype, lambda model: setattr(Settings, "dtype", BF16)),
        (lambda self: self.settings.dtype, set_module),
        (lambda self: getattr(self.settings, "dtype", None), set_module),
        (imported, set_module),
        (
            lambda self: BF16 if os.getenv("LATE_SETTING") else torch.float32,
            lambda model: os.environ.update(LATE_SETTING="1"),
        ),
        (
            lambda self: BF16 if "new" in self.keys else torch.float32,
            lambda model: model.keys.update(new=model.keys.pop("old")),
        ),
        (
            lambda self: getattr(self.fc.weight, "compute_dtype", torch.float32),
            lambda model: setattr(model.fc.weight, "compute_dtype", BF16),
        ),
        (
            lambda self: torch.float32 if self.fc.weight.requires_grad else BF16,
            lambda model: model.requires_grad_(False),
        ),
        (lambda self: VARIABLE.get(), lambda model: VARIABLE.set(BF16)),
        (
            lambda self: BF16 if self.options.count else torch.float32,
            lambda model: setattr(model.options, "count", 1),
        ),
        (
            lambda self: torch.float32,
            lambda model: model.fc.register_forward_pre_hook(lambda _, args: args[0].half()),
        ),
    ],
)
def test_a_late_change_is_seen(read, change, monkeypatch):
    model = Block(lambda self, x: x.to(read(self)))
    model.keys, model.settings = {"old": None}, ModuleType("late_settings")
    model.settings.dtype = torch.float32
    monkeypatch.setitem(sys.modules, "late_settings", model.settings)

    def function(model, every):
        between = lambda index: index == LATE and change(model)  # noqa: E731
        return contextvars.copy_context().run(evaluate, model, every, between)

    FLAGS["dtype"] = Settings.dtype = globals()["DTYPE"] = torch.float32
    assert [mark(each.location) for each in dtypec.check(function, model, batches()).errors] == [
        "fc"
    ]


def by_attribute(self):
    self.options.count += 1
    return self.options.count


def by_buffer(self):
    return int(self.steps.add_(1))


@pytest.mark.parametrize(
    "count",
    [
        by_attribute,
        by_buffer,
        lambda self: next(self.counter),
        lambda self: self.log.append(None) or len(self.log),
        lambda self: np.add(self.array, 1, out=self.array)[0],
        lambda self: self.draws.index(random.random()),
    ],
)
def test_a_call_with_effects_always_runs(count):
    model = Block(lambda self, x: x.half() if count(self) == LATE else x)
    model.counter, model.log, model.array = itertools.count(), [], np.zeros(1)
    model.register_buffer("steps", torch.zeros(()))
    random.seed(0)
    model.draws = [random.random() for _ in range(BATCHES)]
    random.seed(0)
    assert marks(dtypec.check(evaluate, model, batches())) == [("operand-mismatch", "fc")]


def test_a_path_that_late_values_choose():
    model = Block(lambda self, x: x.half() if (x * 2).max() == 2 * LATE else x)
    assert marks(check(evaluate, model, batches())) == [("operand-mismatch", "fc")]


def test_a_result_has_the_values_of_its_own_batch():
    class Doubler(nn.Module):
        def forward(self, x):
            return x, x * 2

    @torch.no_grad()
    def function(model, every):
        for index, batch in enumerate(every):
            same, doubled = model(batch)
            assert same is batch
            assert doubled[0, 0].item() == 2 * min(index, LATE)

    check(function, Doubler(), batches()[:LATE] + batches()[LATE : LATE + 1] * 4)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_long_recurrence_adds_no_more_than_a_short_one(kind):
    cell = kind(4, 4)

    def run(x, length):
        state = None
        for _ in range(length):
            state = cell(x, state)

    assert work(run, torch.ones(2, 4), 40)[1] == work(run, torch.ones(2, 4), 10)[1]
