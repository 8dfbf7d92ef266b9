"""What a check admits to not knowing, and that it leaves nothing changed."""

import copy
import subprocess
import sys
from pathlib import Path

import jax
import pytest
import torch
import torch.distributed as dist
import zoo
from support import mark, marks
from torch import nn

import dtypec
from dtypec.command import locate

BF16 = torch.bfloat16


def test_an_unknown_op_is_taken_on_trust_and_counted(tmp_path):
    def step(x, weight):
        return torch._fft_r2c(x, [0], 0, True).abs() @ weight  # after

    arguments = torch.ones(6), torch.ones(4, dtype=BF16)
    report = dtypec.check(step, *arguments)
    assert marks(report) == [("operand-mismatch", "after")]
    assert "2 ops checked, 1 taken on trust (_fft_r2c)" in str(report)
    assert (
        'dt_opaque("_fft_r2c"' in dtypec.export(step, arguments, tmp_path / "m.c").model.read_text()
    )


def test_an_export_lists_every_op_that_cannot_run(tmp_path):
    def step(x):
        for _ in range(2):
            x = torch.linalg.inv(x)  # inverse
        spectrum = torch.fft.fft(x)  # transform
        return spectrum * 2  # scale

    files = dtypec.export(step, (torch.eye(3),), tmp_path / "m.c")
    assert [(each.op, mark(each.location)) for each in files.unsupported] == [
        ("linalg_inv", "inverse"),
        ("fft_fft", "transform"),
        ("mul", "scale"),
    ]
    assert dtypec.export(torch.neg, (torch.eye(3),), tmp_path / "m.c").unsupported == ()


def test_what_pytorch_refuses_of_an_unknown_op_is_an_error():
    def step(x):
        return torch._linalg_det(x)  # determinant

    assert marks(dtypec.check(step, torch.ones(2, 2, dtype=torch.int64))) == [
        ("refused", "determinant")
    ]


def test_a_branch_on_data_is_a_reported_guess():
    def step(layer, x):
        if layer(x).isnan().any():  # guessed
            x = x * 0
        return x

    (guess,) = dtypec.check(step, nn.Linear(4, 4), torch.ones(4)).guesses
    assert (mark(guess.location), guess.from_example) == ("guessed", False)
    assert "taken to be False" in guess.message


def test_a_guess_that_raises_is_reversed():
    def step(layer, x):
        assert layer(x).isfinite().all()
        return 1 / layer(x).sum().item(), layer(x.half())  # reached

    assert marks(dtypec.check(step, nn.Linear(4, 4), torch.ones(4))) == [
        ("operand-mismatch", "reached")
    ]


def test_loops_on_data_are_entered_and_end():
    trips = []

    def step(layer, x):
        while layer(x).norm() > 1:
            trips.append("while")
        while True:
            trips.append("break")
            if layer(x).norm() < 1:
                break

    assert len(dtypec.check(step, nn.Linear(4, 4), torch.ones(4)).guesses) == 2
    assert trips == ["while"] * 2 + ["break"] * 3


def test_generate_ends():
    model, inputs = zoo.build("GPT-2")
    report = dtypec.check(model.generate, inputs["input_ids"], max_new_tokens=30, pad_token_id=0)
    assert report.ok
    assert report.checked < 2000


def test_a_branch_on_the_example_follows_it():
    def step(x, mask):
        return x if mask.all() else x @ x.half()  # padded

    assert dtypec.check(step, torch.ones(2), torch.tensor([1, 1])).ok
    report = dtypec.check(step, torch.ones(2), torch.tensor([1, 0]))
    assert marks(report) == [("operand-mismatch", "padded")]
    assert [guess.from_example for guess in report.guesses] == [True]


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        self.register_buffer("average", torch.zeros(4))
        self.history = []

    def forward(self, x):
        x = torch.utils.checkpoint.checkpoint(self.layers, x, use_reentrant=False)
        self.average.lerp_(x.mean(0), 0.1)
        self.history.append(x)
        self.latest = x
        return x


def test_a_training_step_changes_nothing_of_the_callers():
    def step(model, optimizer, schedule, x, log):
        model.train()
        x += torch.randn_like(x)
        log["loss"] = loss = model(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(f"{loss:.3f}", loss)

    model, x, log = Stateful().eval(), torch.ones(2, 4), {}
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    weights, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    settings = copy.deepcopy((optimizer.state_dict(), schedule.state_dict()))

    report = dtypec.check(step, model, optimizer, schedule, x, log, dtypes=[torch.float32, BF16])
    assert [error.when for error in report.errors] == [["bf16"]]
    assert [(each.code, each.when) for each in report.warnings] == [("lost-update", ["bf16"])]
    assert not report.trusted
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert (optimizer.state_dict(), schedule.state_dict()) == settings
    assert (model.training, model.history, log, hasattr(model, "latest")) == (False, [], {}, False)
    assert all(weight.grad is None for weight in model.parameters())
    assert torch.equal(x, torch.ones(2, 4))
    assert torch.equal(torch.get_rng_state(), random)


def state_of_torch():
    owners = [torch, torch.cuda, torch.autocast, torch.inference_mode, nn.Module, nn.DataParallel]
    owners += [
        nn.parallel.DistributedDataParallel,
        torch.jit.ScriptFunction,
        dist,
        dist.distributed_c10d,
    ]
    return (
        [{name: id(value) for name, value in vars(owner).items()} for owner in owners],
        (
            torch.is_autocast_enabled("cuda"),
            torch.get_autocast_dtype("cuda"),
            torch.is_grad_enabled(),
        ),
        (dist.is_initialized(), torch._C._len_torch_function_stack()),
        len(sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks),
    )


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
def test_every_patch_is_undone_after_an_exception(exception):
    def step(x):
        torch.autocast("cuda", BF16).__enter__()
        torch.set_grad_enabled(False)
        dist.all_reduce(x)
        x @ x.double()
        raise exception("stop")

    dtypec.check(torch.mul, torch.ones(4), 2, world_size=2)  # lets torch import what it puts off
    before = state_of_torch()
    with pytest.raises(dtypec.TraceError if exception is ValueError else exception) as raised:
        dtypec.check(step, torch.ones(4), world_size=2)
    assert state_of_torch() == before
    if exception is ValueError:
        assert isinstance(raised.value.__cause__, ValueError)
        assert [error.code for error in raised.value.report.errors] == ["operand-mismatch"]


def test_shapes_that_do_not_fit_stop_the_trace_at_their_line():
    with pytest.raises(dtypec.TraceError, match=r"tracing stopped at .*test_honesty.py:\d+"):
        dtypec.check(lambda x: x @ torch.ones(5, 5), torch.ones(2, 4))


def test_only_the_command_needs_libclang_and_it_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("DTYPEC_LIBCLANG", "/nonexistent/libclang.so")
    files = dtypec.export(nn.ReLU(), (torch.ones(4),), tmp_path / "model.c")
    assert (files.report.ok, files.report.checked) == (True, 1)
    done = subprocess.run([locate(), "check", files.model], capture_output=True, text=True)
    assert "apt install libclang" in done.stderr


def test_a_check_starts_no_process(monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", None)
    assert len(dtypec.check(nn.Linear(4, 4).half(), torch.ones(4)).errors) == 1


def test_an_op_that_is_typed_as_a_similar_one_is_counted_apart():
    report = dtypec.check(lambda x: jax.lax.lgamma(jax.lax.abs(x)), jax.numpy.ones(2))
    assert (report.checked, report.approximated_ops) == (2, {"lgamma": 1})
    assert report.approximated == 1


def test_the_package_imports_no_framework():
    program = "import dtypec, sys; assert not {'torch', 'jax', 'numpy'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", program], cwd=Path(dtypec.__file__).parents[1], check=True
    )
