"""torch.cond and torch.while_loop: what a check finds, and what an export computes."""

import pytest
import torch
from support import mark, marks
from test_guards import Exported
from torch import cond, nn, tensor, while_loop

import dtypec


def python_cond(pred, true_fn, false_fn, operands):
    return (true_fn if pred else false_fn)(*operands)


def python_while_loop(cond_fn, body_fn, carries):
    while cond_fn(*carries):
        carries = body_fn(*carries)
    return carries


def test_cond_is_traced_under_any_name_and_left_as_it_was():
    def step(x, choose=cond):
        return choose(x.sum() > 0, lambda: {"y": x.half()}, lambda: {"y": x + 1})  # cond

    code = cond.__code__
    report = dtypec.check(step, torch.ones(4))
    assert marks(report) == [("branch-mismatch", "cond")]
    assert "`result.y` is f16 if the condition holds, but f32 if not" in report.errors[0].message
    assert cond.__code__ is code
    assert cond(False, torch.sin, torch.neg, (tensor(2.0),)) == -2


def test_a_loop_that_widens_its_carry():
    def step(h, scale):
        def body(i, state):
            return i + 1, {"h": state["h"] * scale}  # widens

        _, state = while_loop(lambda i, state: i < 3, body, (0, {"h": h}))  # loop
        return state["h"] @ scale  # product

    report = dtypec.check(step, torch.ones(4).half(), torch.ones(4))
    assert marks(report) == [("loop-mismatch", "loop")]
    assert list(map(mark, report.errors[0].sites)) == ["loop", "product"]
    assert "`carry.1.h` is f16 on entry, but f32 after a trip" in report.errors[0].message
    assert mark(report.errors[0].cause.location) == "widens"


def test_a_loop_that_grows_its_carry():
    def step(x):
        return while_loop(lambda x: x.sum() < 9, lambda x: (torch.cat([x, x]),), (x,))

    (error,) = dtypec.check(step, torch.ones(4)).errors
    assert "`carry.0` is f32[4] on entry, but f32[8] after a trip" in error.message


class Refiner(nn.Module):
    """Its layer is first used in a loop, then in both arms of a branch, and then outside."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.cond, self.while_loop = cond, while_loop

    def forward(self, x, trips):
        def body(i, a, b):
            return i + 1, self.cond(i == 1, torch.neg, self.layer, (b,)), a

        count, a, b = self.while_loop(lambda i, a, b: i < trips, body, (0, x, x * 2))
        y = self.cond(x[0] > 0, lambda: self.layer(a), lambda: self.layer(b).relu(), ())
        return self.layer(y) + count


def test_an_export_goes_round_and_branches_as_its_inputs_say(tmp_path):
    model = Refiner()
    exported = Exported(model, {"x": torch.ones(3), "trips": tensor(1)}, tmp_path)
    model.cond, model.while_loop = python_cond, python_while_loop
    for sign, trips in [(1, 0), (-1, 3), (1, 4)]:
        exported.matches({"x": sign * tensor([1.0, 2.0, 3.0]), "trips": tensor(trips)})


def test_an_arm_that_is_not_taken_does_not_run(tmp_path):
    def lookup(table, at):
        return cond(at[0] < 3, lambda: table[at], lambda: table[:1] * 0)

    table = tensor([5.0, 6.0, 7.0])
    exported = Exported(lookup, {"table": table, "at": tensor([1])}, tmp_path)
    assert exported.result({"table": table, "at": tensor([99])})["output"].tolist() == [0]


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_arms_of_different_sizes_are_exported_for_the_example_only(sign, tmp_path):
    def step(x):
        return cond(x[0] > 0, lambda: x[:1], lambda: x * 2)  # sizes

    exported = Exported(step, {"x": tensor([sign, 1.0])}, tmp_path)
    x = tensor([3 * sign, 4.0])
    assert exported.result({"x": x})["output"].tolist() == ([3] if sign > 0 else [-6, 8])
    assert exported.refusal({"x": -x}) == "sizes"


def test_a_write_to_an_outside_tensor_is_checked_but_cannot_run(tmp_path):
    def step(x, calls):
        return cond(x[0] > 0, lambda: x + calls.add_(1), lambda: -x), calls

    arguments = torch.ones(2), torch.zeros(2)
    assert dtypec.check(step, *arguments).ok
    files = dtypec.export(step, arguments, tmp_path / "model.c")
    assert [each.op for each in files.unsupported] == ["a write in cond"]


def test_values_that_python_keeps_from_a_loop_are_checked_but_cannot_run(tmp_path):
    def step(x):
        kept = []

        def body(x):
            kept.extend([x * 2, cond(x[0] > 0, torch.sin, torch.cos, (x,))])
            return (x + 1,)

        while_loop(lambda x: x[0] < 9, body, (x,))
        return kept

    files = dtypec.export(step, (torch.ones(2),), tmp_path / "model.c")
    assert files.report.ok
    assert [each.op for each in files.unsupported] == ["a value kept from a branch or loop"] * 2


def test_the_operators_of_an_exported_program():
    def step(x):
        operators = torch.ops.higher_order
        (y,) = operators.while_loop(lambda y, k: y.sum() < 9, lambda y, k: (y * k,), (x,), (x,))
        return operators.cond(y[0] > 0, lambda y: (y + 1,), lambda y: (y.half(),), (y,))  # cond

    assert marks(dtypec.check(step, torch.ones(4))) == [("branch-mismatch", "cond")]


@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_trace_goes_on_after_an_exception_that_is_caught(failing):
    def step(x):
        def function(number):
            return lambda x: (x * (1 // (number - failing)),)

        try:
            cond(x[0] > 0, function(0), function(1), (x,))
            while_loop(lambda x: x[0] < 9, function(2), (x,))
        except ZeroDivisionError:
            return x @ x.half()  # product

    assert marks(dtypec.check(step, torch.ones(4))) == [("operand-mismatch", "product")]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: cond(x > 0, torch.sin, torch.cos, (x,)), "predicate of one element"),
        (lambda x: cond(x[0] > 0, lambda: x, lambda: (x, x)), "different structures"),
        (lambda x: while_loop(lambda x: x.sum(), lambda x: (x,), (x,)), "must return a bool"),
        (lambda x: while_loop(lambda x: True, lambda x: (x, x), (x,)), "but returns 2"),
    ],
)
def test_what_pytorch_refuses_stops_the_trace(step, message):
    with pytest.raises(dtypec.TraceError, match=message):
        dtypec.check(step, torch.ones(4))
