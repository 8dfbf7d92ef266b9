"""Python scripts on save, with tests/cli/mock_python for the interpreter, and baselines."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from client import PATIENCE, Json
from session import BUGGY, CAPABLE, DTYPEC, MOCK_PYTHON, Buffer, ServerTest, codes

TRAIN = "import model  # also model.py\n"
MODEL = "x = load()  # cause\nif x:\n    y = layer('😀')  # error operand-mismatch\n"


def await_that(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Scripts(ServerTest):
    def setUp(self) -> None:
        super().setUp()
        self.project(scripts=["train.py"])
        self.write("train.py", TRAIN)
        self.write("model.py", MODEL)

    def project(self, **keys: Json) -> None:
        self.write("dtypec.json", json.dumps({"version": 1, **keys}))

    def serve(self, *options: str) -> None:
        log = str(self.folder / "log")
        client = self.launch(0, *options, f"--python={MOCK_PYTHON}", MOCK_LOG=log)
        self.offer = client.initialize(CAPABLE)["capabilities"]

    def save(self, buffer: Buffer, name: str, text: str) -> None:
        buffer.set(text)
        self.write(name, text)
        buffer.tell("didSave")

    def published(self, name: str) -> Json:
        return self.client.diagnostics((self.folder / name).as_uri(), 0)

    def test_nothing_runs_unless_the_user_opts_in(self) -> None:
        self.serve()
        self.open(TRAIN + "DT_GRAPH(g)\n", "train.py").tell("didSave")
        self.open(BUGGY).await_codes("operand-mismatch")
        self.assertNotIn("train.py", json.dumps(self.unprompted()))
        self.assertFalse((self.folder / "log").exists())

    def test_a_save_runs_the_listed_scripts_and_findings_go_where_they_stand(self) -> None:
        self.serve("--check-scripts")
        other = self.open("", "unlisted.py")
        self.open(TRAIN, "train.py")
        self.open(BUGGY).await_codes("operand-mismatch")
        self.assertFalse((self.folder / "log").exists())

        self.save(other, "unlisted.py", "f()  # error index-dtype\n")
        (found,) = self.published("model.py")
        end = {"line": 2, "character": len("    y = layer('😀')") + 1}
        self.assertEqual(found["range"], {"start": {"line": 2, "character": 4}, "end": end})
        self.assertEqual(found["relatedInformation"][0]["message"], "f32 comes from here")
        self.assertNotIn("unlisted", (self.folder / "log").read_text())

        self.save(self.open(MODEL, "model.py"), "model.py", "")
        self.assertEqual(self.published("model.py"), [])

    def test_a_script_that_is_no_longer_listed_loses_its_findings(self) -> None:
        self.serve("--check-scripts")
        script = self.open(TRAIN, "train.py")
        script.tell("didSave")
        self.assertEqual(codes(self.published("model.py")), ["operand-mismatch"])
        self.project(scripts=7)
        script.tell("didSave")
        self.assertEqual(self.published("model.py"), [])
        self.assertIn("must be a list", script.await_codes("not-checked")[0]["message"])

    def test_a_slow_script_blocks_nothing_and_the_next_save_ends_it(self) -> None:
        self.serve("--check-scripts")
        script = self.open(TRAIN, "train.py")
        self.save(script, "train.py", "wait()  # hangs\n")
        await_that((self.folder / "started").exists)
        process, scratch = (self.folder / "started").read_text().split()
        self.open(BUGGY).await_codes("operand-mismatch")
        self.assertIsNone(script.hover("wait"))
        self.assertTrue(Path("/proc", process).exists())

        self.save(script, "train.py", "1 / 0  # stops\n")
        self.assertIn("not fully checked", script.await_codes("not-checked")[0]["message"])
        await_that(lambda: not Path("/proc", process).exists() and not Path(scratch).exists())

    def test_the_baseline_holds_for_scripts_and_for_unsaved_models(self) -> None:
        self.project(scripts=["train.py"], baseline="old.json")
        self.write("model.c", BUGGY)
        command = [DTYPEC, "check", ".", "--write-baseline=old.json", f"--python={MOCK_PYTHON}"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        self.serve("--check-scripts")
        model = self.open("\n\n" + BUGGY)
        self.assertEqual(model.diagnostics(), [])
        self.save(self.open(MODEL, "model.py"), "model.py", MODEL + "f()  # error index-dtype\n")
        self.assertEqual(codes(self.published("model.py")), ["index-dtype"])
        self.write("old.json", '{"dtypec-baseline": 1, "findings": []}')
        model.await_codes("operand-mismatch")
