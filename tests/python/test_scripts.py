"""Whole scripts: how they are started, cut short, run on ranks and kept from changing files."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import contents

import dtypec
from dtypec.script import landlock, symmetry

START = """\
import os, sys, torch, torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
model = torch.nn.Linear(4, 4).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
def step(x=None):
    model(torch.ones(2, 4).cuda() if x is None else x.cuda()).sum().backward()
    optimizer.step()
def loader(length, size=1):
    return DataLoader(TensorDataset(torch.zeros(length, 4)), batch_size=size, num_workers=2)
"""
RANKS = 'dist.init_process_group("nccl"); rank = dist.get_rank()\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def check(folder, warm_python):
    """Runs the command on train.py. What the script printed after `> ` is in `printed`."""

    def run(text, *words, start=START, environment=()):
        (folder / "train.py").write_text(start + textwrap.dedent(text))
        before = contents(folder)
        target = [] if "-m" in words else ["train.py"]
        command = [os.environ["DTYPEC_COMMAND"], "check", "-v", "--format=json", *target]
        done = subprocess.run(
            [*command, f"--python={warm_python}", *words],
            cwd=folder,
            env=os.environ | dict(environment),
            capture_output=True,
            text=True,
        )
        assert contents(folder) == before
        report = json.loads(done.stdout)
        (script,) = report["scripts"]
        lines = done.stderr.splitlines()
        return SimpleNamespace(
            status=done.returncode,
            findings=report["diagnostics"],
            codes=[finding["code"] for finding in report["diagnostics"]],
            failure=script["failure"],
            printed=[line.partition("> ")[2] for line in lines if line.lstrip().startswith("> ")],
            **script["coverage"] or {},
        )

    return run


def line_of(place, folder):
    return (folder / place["file"]).read_text().splitlines()[place["line"] - 1].strip()


# ---- Starting and ending


def test_a_script_sees_what_python_would_give_it(check, folder):
    (folder / "package").mkdir()
    (folder / "package" / "__init__.py").touch()
    (folder / "package" / "sizes.py").write_text("WIDTH = 4\n")
    text = """
        import pickle
        class Settings: pass
        print(">", __name__, __package__, sys.argv[1:], sys.path[0], repr(sys.stdin.read()))
        print(">", type(pickle.loads(pickle.dumps(Settings()))).__name__, "RANK" in os.environ)
        step()
        sys.exit(0)
    """
    result = check(text, "--", "--steps", "a b", "--")
    assert result.status == 0
    assert result.printed == [
        f"__main__ None ['--steps', 'a b', '--'] {folder} ''",
        "Settings False",
    ]

    (folder / "package" / "run.py").write_text(
        START + "from . import sizes" + textwrap.dedent(text)
    )
    result = check("", "-m", "package.run", "--", "x")
    assert result.status == 0
    assert result.printed[0] == f"__main__ package ['x'] {folder} ''"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("step(); {}['data']", "train.py:10: KeyError: 'data'"),
        ("step(); sys.exit(3)", "with status 3"),
        ("if not os.path.exists('data'):\n    sys.exit()\nstep()", "before any training step"),
        (
            "def main():\n    try: train()\n    except Exception: pass\nstep(); main()",
            "train.py:11: NameError",
        ),
        (
            "for x in range(20):\n    try: step(x)\n    except Exception: continue\nmodel.half()",
            "train.py:6: AttributeError",
        ),
        ("step(); os._exit(0)", "abruptly"),
        ("step(); os.abort()", "crashed"),
        ("def f(:", "train.py:10: SyntaxError"),
    ],
)
def test_a_script_that_stops_early_is_not_clean(check, text, words):
    result = check(text)
    assert result.status == 2
    assert words in result.failure


def test_a_script_that_traces_nothing_is_not_clean(check):
    result = check("print('hello')", start="")
    assert result.status == 2
    assert "nothing was checked" in result.failure


def test_a_caught_exception_that_skips_tensor_code_is_listed(check):
    result = check("step()\ntry: step({}['validation'])\nexcept Exception: pass")
    assert (result.status, result.guesses) == (0, 1)


def test_a_wrong_guess_is_taken_back(check):
    result = check("step()\nif not model.weight.sum() > 0:\n    raise RuntimeError('diverged')")
    assert (result.status, result.finished) == (0, True)


def test_a_script_that_hangs_is_stopped_with_its_findings(folder):
    path = folder / "train.py"
    # The alarm is made to ring in the loop, however long the imports take.
    hang = "while True:\n    try: signal.raise_signal(14)\n    except Exception: pass\n"
    path.write_text("import signal, torch\ntorch.ones(2, 2) @ torch.ones(2, 2).half()\n" + hang)
    with pytest.raises(
        dtypec.TraceError, match=r"stopped at .*train.py:4 after 500 seconds"
    ) as raised:
        dtypec.check_script(path, timeout=500)
    assert [(x.code, x.line) for x in raised.value.report.errors] == [("operand-mismatch", 2)]
    assert not raised.value.report.progress.finished


def test_bad_requests_are_refused(folder):
    with pytest.raises(dtypec.DtypecError, match="cannot read"):
        dtypec.check_script(folder / "missing.py")
    with pytest.raises(dtypec.DtypecError, match=r"no Python source for a module named json\.x"):
        dtypec.check_script("json.x", module=True)
    with pytest.raises(ValueError, match="world_size"):
        dtypec.check_script("train.py", world_size=0)
    with pytest.raises(TypeError, match="list of words"):
        dtypec.check_script("train.py", "--bf16")


# ---- Loops


def test_a_loader_is_cut_to_its_first_batches_and_its_last(check):
    text = """
        for index, (x,) in enumerate(loader(100_003, 100)):
            step(x)
            print(">", index, len(x))
    """
    result = check(text)
    assert result.printed == ["0 100", "1 100", "1000 3"]
    assert [(loop["ran"], loop["length"]) for loop in result.loops] == [(3, 1001)]
    assert check(text, "--steps=5").printed[-2:] == ["4 100", "1000 3"]


@pytest.mark.parametrize(
    "loop",
    [
        "for count in range(1, 10**12):",
        "while True:\n    count += 1",
        "for count, _ in enumerate(itertools.cycle(loader(50)), 1):",
        "for epoch in range(300):\n  for _ in loader(50):\n    count += 1",
    ],
)
def test_long_loops_reach_their_rare_branches_and_their_end(check, loop):
    body = """
    step()
    if count % 1000 == 0: print("> validate")
    if not (count + 1) % 5000: print("> save")
    for layer in range(3):
        if layer % 4 == 3: print("> never")
print("> end")
    """
    result = check(f"import itertools\ncount = 0\n{loop}{body}")
    assert result.status == 0
    assert set(result.printed) == {"validate", "save", "end"}
    assert result.steps < 12


def test_the_last_step_passes_thresholds(check):
    text = """
        steps = 0
        while True:
            step()
            steps += 1
            if steps > 10**9:
                raise RuntimeError("it never ends")
            if steps >= 50_000:
                model.half()(torch.ones(4))
                break
    """
    assert check(text).codes == ["operand-mismatch"]


def test_epochs_are_cut_to_the_first_and_the_last(check):
    text = """
        for epoch in range(90):
            if epoch == 30: print("> unfreeze")
            if epoch > 100: print("> never")
            for (x,) in loader(50):
                step(x)
            if epoch % 20 == 19: print("> save")
            print(">", epoch)
    """
    assert check(text).printed == ["0", "unfreeze", "save", "30", "save", "89"]


def test_a_loop_goes_on_while_its_steps_differ(check):
    text = """
        a, b, c, d = (torch.ones(2, 4) for _ in range(4))
        for _ in range(1000):
            step(a)
            a = b * 1
            b = c * 1
            c = d * 1
            d = d.half()
    """
    assert check(text).codes == ["operand-mismatch"]


def test_other_loops_run_whole(check):
    text = """
        layers = [torch.nn.Linear(4, 4) for _ in range(20)]
        layers[15].half()
        x = torch.ones(4)
        for layer in layers:
            x = layer(x)
        for phase in ["a", "b", "c", "d", "e"]:
            step()
            print(">", phase)
        print(">", sum(1 for _ in range(50)))
    """
    result = check(text)
    assert (result.codes, result.printed) == (["operand-mismatch"], [*"abcde", "50"])


def test_an_eager_jax_model_runs_all_its_layers(check):
    text = """
        import jax, jax.numpy as jnp
        weights = [jnp.ones((2, 2), "float16" if index == 9 else "float32") for index in range(20)]
        x = jnp.ones((2, 2))
        for weight in weights:
            x = jax.lax.add(jnp.tanh(x @ x), weight)
    """
    assert check(text, start="").codes == ["operand-mismatch"]


def test_what_follows_a_cut_loop_finds_all_its_results(check):
    text = """
        import collections
        history, outputs, by_index = collections.defaultdict(list), [], {}
        for epoch in range(90):
            step()
            history["loss"].append(0.5)
        for (x,) in loader(205, 10):
            outputs.append(model(x))
        print(">", len(history["loss"]), len(torch.cat(outputs)))
        for index, (x,) in enumerate(loader(12)):
            by_index[index] = model(x)
        print(">", by_index[7].shape[0])
    """
    result = check(text)
    assert result.status == 0
    assert (result.printed[0], result.printed[-1]) == ("90 205", "1")


def test_a_loader_that_a_library_reads_is_cut_too(check):
    result = check("print('>', *map(lambda batch: len(model(batch[0])), loader(4001, 4)))")
    assert result.printed == ["4 4 1"]


@pytest.mark.parametrize(("batches", "codes"), [(100, []), (400, ["lost-update"])])
def test_a_running_sum_keeps_its_true_number_of_terms(check, batches, codes):
    text = f"""
        total = torch.zeros((), dtype=torch.bfloat16)
        for (x,) in loader({batches}):
            total += model(x).mean().bfloat16()
        print(total.item())
    """
    assert check(text).codes == codes


def test_branches_that_were_not_reached_are_listed(check, folder):
    result = check("step()\nif '--eval' in sys.argv:\n    model(torch.ones(4))\nelse:\n    step()")
    assert [line_of(place, folder) for place in result.unreached] == ["model(torch.ones(4))"]


# ---- JAX

JAX = """\
import jax, jax.numpy as jnp, numpy as np, optax
@jax.jit
def step(params, x):
    loss, grads = jax.value_and_grad(lambda p: (x @ p["w"] * p["scale"]).sum())(params)
    return jax.tree.map(lambda p, g: p - 1e-4 * g, params, grads), loss
def weights(dtype):
    return {"w": jnp.zeros((1 << 16, 1 << 16), dtype), "scale": jnp.ones(1 << 16, dtype)}
"""


def test_a_jax_script_reads_its_arrays(check):
    text = """
        jax.set_mesh(jax.sharding.Mesh(jax.devices(), ("data",)))
        small = jnp.arange(6)
        print(">", int(small.sum()), small[small > 3].tolist(), jnp.arange(small[2]).shape)
        params, loss = step(weights(jnp.float32), jnp.ones(1 << 16))
        print(">", f"{loss.block_until_ready():.1f}", bool(jnp.isfinite(loss)), np.mean([loss]))
        assert loss < 0.1
        try:
            jax.jit(lambda x: float(x))(loss)
        except jax.errors.ConcretizationTypeError:
            print("> refused")
    """
    result = check(text, start=JAX)
    assert result.printed == ["15 [4, 5] (2,)", "1.0 True 1.0", "refused"]
    assert (result.status, result.codes) == (0, [])


def test_a_jax_script_that_raises_keeps_its_findings(check):
    text = """
        step(weights(jnp.bfloat16), jnp.ones(1 << 16, jnp.bfloat16))
        raise KeyError("late")
    """
    result = check(text, start=JAX)
    assert result.codes == ["lost-update"]
    assert "late" in result.failure


# ---- Ranks

STREAM = """
class Stream(IterableDataset):
    def __init__(self, length): self.length = length
    def __iter__(self): return ([torch.ones(4)] for _ in range(self.length))
"""


@pytest.mark.parametrize(
    ("batches", "lengths"),
    [
        ("loader(400 + rank)", "400 on rank 0, and 401 on rank 1"),
        ("loader(400 - 100 * rank)", "400 on rank 0, and 300 on rank 1"),
        ("DataLoader(Stream(41 - rank), batch_size=2)", "21 on rank 0, and 20 on rank 1"),
        ("loader(400 - rank, 2)", None),
    ],
)
def test_a_validation_loop_keeps_each_ranks_length(check, folder, batches, lengths):
    text = f"for (x,) in {batches}:\n    dist.all_reduce(model(x).sum().detach())\n"
    result = check(RANKS + STREAM + text, "--world-size=2")
    assert result.codes == (["collective-mismatch"] if lengths else [])
    for finding in result.findings:
        assert "all_reduce" in line_of(finding, folder)
        assert any(lengths in note["message"] for note in finding["notes"])


def test_a_loop_that_breaks_at_different_times_is_run_that_far(check):
    text = """
        for index, (x,) in enumerate(loader(400)):
            dist.all_reduce(model(x.cuda()).sum().detach())
            if index == 20 + rank: break
    """
    assert check(RANKS + textwrap.dedent(text), "--world-size=2").codes == ["collective-mismatch"]


def test_uneven_loops_that_are_made_up_for_are_clean(check):
    text = """
        batches = loader(30 + 3 * (1 - rank))
        most = torch.tensor(len(batches))
        dist.all_reduce(most, dist.ReduceOp.MAX)
        for (x,) in batches:
            dist.all_reduce(model(x).sum().detach())
        for _ in range(int(most) - len(batches)):
            dist.all_reduce(torch.zeros(()))
    """
    assert check(RANKS + textwrap.dedent(text), "--world-size=2").status == 0


def test_ranks_see_what_rank_0_wrote_before_a_barrier(check):
    text = """
        assert not os.path.exists("runs/last.pt")
        name = ["runs" if rank == 0 else None]
        dist.broadcast_object_list(name)
        if rank == 0:
            os.mkdir(name[0])
            torch.save(model.state_dict(), "runs/first.pt")
        dist.barrier()
        model.load_state_dict(torch.load(f"{name[0]}/first.pt"))
        step()
        torch.save(model.state_dict(), "runs/last.pt")
        print(">", *map(os.environ.get, ["RANK", "LOCAL_RANK", "WORLD_SIZE"]))
    """
    result = check(RANKS + textwrap.dedent(text), "--world-size=2")
    assert (result.status, result.printed) == (0, ["0 0 2", "1 1 2"])


@pytest.mark.parametrize(
    "launch",
    [
        "torch.multiprocessing.spawn(main, args=(3,), nprocs=3)",
        "processes = [torch.multiprocessing.Process(target=main, args=(r, 3)) for r in range(3)]\n"
        "for each in processes: each.start()\nfor each in processes: each.join()",
    ],
)
def test_a_script_may_start_its_own_ranks(check, launch):
    text = """
        def main(rank, size):
            dist.init_process_group("nccl", rank=rank, world_size=size)
            dist.all_reduce(torch.ones(2, dtype=torch.half if rank == 2 else torch.float))
    """
    result = check(textwrap.dedent(text) + launch)
    assert (result.codes, result.world_size) == (["collective-mismatch"], 3)


def test_a_process_that_trains_a_shared_model_is_traced(check):
    text = """
        def train(shared): shared(torch.ones(4).half().cuda())
        process = torch.multiprocessing.Process(target=train, args=[model])
        process.start(); process.join()
        assert process.exitcode == 0
    """
    result = check(text)
    assert (result.codes, result.finished) == (["operand-mismatch"], True)


def test_a_script_that_needs_a_launcher_gets_two_ranks(check):
    assert check("torch.cuda.set_device(int(os.environ['LOCAL_RANK'])); step()").world_size == 2


@pytest.mark.parametrize(
    ("condition", "ranks", "codes"),
    [
        ("dist.is_initialized()", [0, 3], []),
        ("rank != 2", [0, 1, 2, 3], ["collective-mismatch"]),
    ],
)
def test_ranks_are_left_out_only_if_they_behave_alike(check, condition, ranks, codes):
    text = f"step()\nif rank == 0: print(rank)\nif {condition}: dist.all_reduce(model.bias.grad)"
    result = check(RANKS + text, "--world-size=4")
    assert (result.ranks, result.codes) == (ranks, codes)


@pytest.mark.parametrize(
    ("source", "is_alike"),
    [
        ("local_rank = int(os.environ['LOCAL_RANK']); device = f'cuda:{local_rank}'", True),
        ("torch.cuda.set_device(rank % torch.cuda.device_count())", True),
        ("is_main = dist.get_rank() == 0; torch.manual_seed(seed + rank)", True),
        ("def f(x, rank): pass\nf(1, rank); DistributedSampler(data, rank=rank)", True),
        ("def f(rank, x): pass\nf(1, rank)", False),
        ("me = dist.get_rank()", False),
        ("me = os.environ.get('RANK', 0)", False),
        ("data[rank::size]", False),
        ("stages[rank]", False),
        ("stages[device.index]", False),
        ("torch.cuda.current_device() == 1", False),
        ("rank == size - 1", False),
        ("rank % 2 == 0", False),
        ("open(f'shard{rank}.bin')", False),
        ("random.seed(accelerator.process_index)", False),
    ],
)
def test_which_uses_of_the_rank_treat_ranks_alike(source, is_alike):
    assert symmetry.treats_ranks_alike([source.encode()]) == is_alike


# ---- Changing nothing


def test_files_are_changed_only_in_the_scripts_own_view(check, folder, tmp_path):
    (folder / "helper.py").write_text("NAME = 'old.txt'\n")
    (folder / "old.txt").write_text("old")
    (tmp_path / "tmp").mkdir()
    text = """
        import helper, logging, shutil, tempfile
        logging.basicConfig(filename="train.log", level="INFO"); logging.info("begun")
        os.rename(helper.NAME, "new.txt"); os.remove("helper.py")
        os.makedirs("runs/1"); os.chdir("runs"); torch.save(model.state_dict(), "1/model.pt")
        shutil.copy("../new.txt", tempfile.mkdtemp())
        print(">", *sorted(os.listdir("..")), *torch.load("1/model.pt"))
        step()
    """
    result = check(text, environment={"TMPDIR": str(tmp_path / "tmp")})
    assert (result.status, result.printed) == (0, ["new.txt runs train.log train.py weight bias"])
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.skipif(
    landlock.version() < 3, reason="the kernel has no Landlock that covers truncation"
)
def test_the_kernel_stops_native_code_and_other_programs(check, folder):
    (folder / "kept.txt").write_text("kept")
    text = """
        import ctypes, subprocess
        c = ctypes.CDLL(None)
        print(">", c.unlink(b"kept.txt"), c.truncate(b"kept.txt", 0), c.mkdir(b"made", 0o777))
        print(">", subprocess.run([sys.executable, "-c", "open('new', 'w')"]).returncode)
        step()
    """
    result = check(text)
    assert (result.printed, result.landlock) == (["-1 -1 -1", "1"], True)


def test_trackers_are_off(check, folder):
    for name, text in {
        "mlflow": "raise AssertionError('the real one was imported')",
        "wandb": "def init(mode='online', **options): return mode",
    }.items():
        (folder / name).mkdir()
        (folder / name / "__init__.py").write_text(text)
    text = """
        import mlflow.pytorch, wandb
        from mlflow.tracking import MlflowClient
        with mlflow.start_run() as run:
            step()
            MlflowClient().log_metric(run.info.run_id, "loss", 1.0)
        print(">", wandb.init(project="x", mode="online"))
    """
    result = check(text)
    assert (result.status, result.printed) == (0, ["disabled"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_leaves_nothing_behind(folder, tmp_path, number):
    """A stand-in for JAX keeps the imports short. The script never starts: its import hangs."""
    temporary, library = tmp_path / "tmp", tmp_path / "site-packages" / "jax"
    temporary.mkdir()
    library.mkdir(parents=True)
    (library / "__init__.py").write_text(
        "import signal, subprocess\n"
        "subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "open('out.txt', 'w'); print('started', flush=True); signal.pause()\n"
    )
    (folder / "train.py").write_text("import jax\n")
    paths = f"{library.parent}:{Path(dtypec.__file__).parents[1]}"
    with subprocess.Popen(
        [sys.executable, "-m", "dtypec.script", "--file", "train.py"],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": paths},
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(number)
        # The pipe ends once every process that the check started has.
        assert process.communicate(timeout=60)[0] == b""
    assert [*temporary.iterdir(), *folder.iterdir()] == [folder / "train.py"]
