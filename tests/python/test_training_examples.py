"""Each script in examples/training/ checks clean by the command, and fails with a planted bug."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from support import contents

FOLDER = Path(__file__).parents[2] / "examples" / "training"


class Example(NamedTuple):
    """`old` becomes `new`. `at` and `cause` are text on the lines that the finding must name."""

    file: str
    old: str
    new: str
    code: str
    at: str
    cause: str
    options: tuple[str, ...] = ()


EXAMPLES = [
    Example(
        "amp_loop.py",
        old="model(images.to(device))",
        new="model(images.to(device, torch.float16))",
        code="operand-mismatch",
        at="self.features(images)",
        cause="images.to(device, torch.float16)",
    ),
    Example(
        "trainer_lora.py",
        old="get_peft_model(model, lora)",
        new="get_peft_model(model, lora, autocast_adapter_dtype=False)",
        code="unsupported-dtype",
        at="trainer.train()",
        cause="get_peft_model(",
    ),
    Example(
        "accelerate_diffusion.py",
        old="images.to(weight_dtype)",
        new="images",
        code="operand-mismatch",
        at="vae.encode(images)",
        cause="torch.rand(",
    ),
    Example(
        "lightning_tagger.py",
        old="width)).float()",
        new="width))",
        code="operand-mismatch",
        at="self.encoder(",
        cause="+ self.positions",
    ),
    Example(
        "fsdp2.py",
        old="reduce_dtype=torch.float32",
        new="output_dtype=torch.float32",
        code="operand-mismatch",
        at="self.head(x)",
        cause="MixedPrecisionPolicy(",
        options=("--world-size=2",),
    ),
    Example(
        "tensor_parallel.py",
        old=".softmax(-1).to(v.dtype)",
        new=".softmax(-1)",
        code="operand-mismatch",
        at="weights @ v",
        cause="+ future",
        options=("--world-size=2",),
    ),
    Example(
        "deepspeed_diffusion.py",
        old="noisy.to(torch.bfloat16)",
        new="noisy",
        code="operand-mismatch",
        at="self.patches(latents)",
        cause="timesteps / TIMESTEPS",
        options=("--world-size=2",),
    ),
    Example(
        "flax_optax.py",
        old="(1 - gate) * value",
        new="(jnp.ones(width) - gate) * value",
        code="loop-mismatch",
        at="jax.lax.scan(advance",
        cause="jnp.ones(width)",
    ),
]


def check(example: Example, folder: Path, python: Path) -> tuple[int, dict]:
    before = contents(folder)
    words = ["check", "--format=json", f"--python={python}", *example.options, example.file]
    done = subprocess.run(
        [os.environ["DTYPEC_COMMAND"], *words], cwd=folder, capture_output=True, text=True
    )
    assert contents(folder) == before
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FOLDER, tmp_path / "training"))


def test_every_example_is_listed():
    assert {path.name for path in FOLDER.glob("*.py")} == {each.file for each in EXAMPLES}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.file)
def test_an_example_is_clean(example, folder, warm_python):
    status, report = check(example, folder, warm_python)
    assert (status, report["diagnostics"]) == (0, []), report
    (script,) = report["scripts"]
    assert script["complete"]
    assert script["coverage"]["steps"] >= 2


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.file)
def test_a_planted_bug_is_found_with_its_cause(example, folder, warm_python):
    path = folder / example.file
    assert path.read_text().count(example.old) == 1
    path.write_text(path.read_text().replace(example.old, example.new))
    _, report = check(example, folder, warm_python)

    def line_of(place):
        return (folder / place["file"]).read_text().splitlines()[place["line"] - 1]

    finding = next((x for x in report["diagnostics"] if x["code"] == example.code), None)
    assert finding, report
    assert example.at in line_of(finding)
    causes = [line_of(note) for note in finding["notes"] if note["kind"] == "cause"]
    assert any(example.cause in line for line in causes), finding
