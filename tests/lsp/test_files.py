"""Headers, checkpoints and the project file: on disk, and unsaved."""

import json

from session import BUGGY, HEADER, SOUND, Buffer, ServerTest, checkpoint, codes

CONFIGURED = '#include "config.h"\n' + BUGGY.replace("DT_F32", "INPUT")
GOOD, BAD = "#define INPUT DT_BF16\n", "#define INPUT DT_F32\n"

LAYER = "static dt_tensor layer(dt_tensor x, dt_tensor w) { return dt_linear(x, w, DT_NONE); }\n"
LAYERED = BUGGY.replace(HEADER, HEADER + '#include "layer.h"\n').replace(
    "dt_linear(x, w, DT_NONE)", "layer(x, w)"
)


class Headers(ServerTest):
    def test_a_header_that_changes_on_disk_needs_no_word_from_the_editor(self) -> None:
        client = self.start()
        self.write("config.h", '#include "deeper/input.h"\n')
        self.write("deeper/input.h", GOOD)
        model = self.open(CONFIGURED)
        self.assertEqual(model.diagnostics(), [])
        self.write("deeper/input.h", BAD)
        model.await_codes("operand-mismatch")
        client.wait(lambda message: message.get("method") == "workspace/inlayHint/refresh")

    def test_a_header_that_is_missing_and_then_made(self) -> None:
        self.start()
        model = self.open(CONFIGURED)
        self.assertIn("'config.h' file not found", model.diagnostics()[0]["message"])
        self.write("config.h", BAD)
        model.await_codes("operand-mismatch")

    def test_an_unsaved_header_counts_until_it_is_closed(self) -> None:
        self.start()
        self.write("real/config.h", GOOD)
        (self.folder / "config.h").symlink_to("real/config.h")
        models = [self.open(CONFIGURED, name) for name in ("one.c", "two.c")]
        header = self.open(GOOD, "real/config.h")
        for model in models:
            model.await_codes()
        header.set(BAD)
        for model in models:
            model.await_codes("operand-mismatch")
        self.client.inbox.clear()
        header.tell("didClose")
        for model in models:
            model.await_codes()

    def test_an_error_in_a_closed_header_stands_on_the_call(self) -> None:
        self.start()
        path = self.write("layer.h", "\ufeff/* é */ " + LAYER)
        header = Buffer(self.client, path.as_uri(), "/* é */ " + LAYER)
        model = self.open(LAYERED)
        (error,) = model.diagnostics()
        self.assertEqual(error["range"], model.range_of("layer(x, w)"))
        self.assertRegex(error["message"], "^layer.h:1: linear")
        self.assertEqual(
            error["relatedInformation"][0]["location"],
            {"uri": header.uri, "range": header.range_of("dt_linear(x, w, DT_NONE)")},
        )
        (change,) = model.actions("layer(x")[0]["edit"]["documentChanges"]
        self.assertEqual(change["textDocument"], {"uri": header.uri, "version": None})

    def test_an_open_header_has_errors_types_and_fixes_from_its_models(self) -> None:
        self.start()
        self.write("layer.h", LAYER)
        models = [self.open(LAYERED, name) for name in ("one.c", "two.c")]
        header = self.open(LAYER, "layer.h")
        self.assertEqual(header.hints(), ["x: f32[2, 8]", "w: bf16[4, 8]"])
        published = [item["params"] for item in self.unprompted() if "params" in item]
        (error,) = [item["diagnostics"] for item in published if item["uri"] == header.uri][-1]
        self.assertEqual(error["range"], header.range_of("dt_linear(x, w, DT_NONE)"))

        (action,) = header.actions("dt_linear")
        header.apply(action["edit"]["documentChanges"][0]["edits"])
        for buffer in header, *models:
            buffer.await_codes()

    def test_closing_the_model_takes_its_errors_out_of_the_header(self) -> None:
        self.start()
        header = self.open(LAYER, "layer.h")
        model = self.open(LAYERED)
        header.await_codes("operand-mismatch")
        model.tell("didClose")
        header.await_codes()
        self.assertEqual(header.hints(), [])

    def test_a_c_error_in_a_header_stands_on_the_include(self) -> None:
        self.start()
        self.write("layer.h", LAYER.replace(";", ""))
        model = self.open(LAYERED)
        self.assertEqual(model.diagnostics()[0]["range"], model.range_of('#include "layer.h"'))


class Project(ServerTest):
    def configure(self, settings: dict[str, object]) -> None:
        self.client.inbox.clear()
        path = self.write("dtypec.json", json.dumps({"version": 1, **settings}))
        changes = [{"uri": path.as_uri(), "type": 2}]
        self.client.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    def test_flags_come_from_the_project_file_as_it_changes(self) -> None:
        self.start()
        self.write("include/config.h", "#ifndef INPUT\n" + BAD + "#endif\n")
        model = self.open(CONFIGURED, "models/model.c")
        model.await_codes("c-error")
        self.configure({"include": ["include"]})
        model.await_codes("operand-mismatch")
        self.configure({"include": ["include"], "define": ["INPUT=DT_BF16"]})
        model.await_codes()
        self.configure({"inclde": []})
        self.assertIn("dtypec.json", model.await_codes("not-checked")[0]["message"])

    def test_warnings_are_silenced_or_made_errors(self) -> None:
        self.start()
        model = self.open(
            BUGGY.replace("dt_linear(x, w, DT_NONE)", "dt_cast(dt_cast(x, DT_F16), DT_F32)")
        )
        (warning,) = model.diagnostics()
        self.assertEqual(warning["severity"], 2)
        self.configure({"silence": [warning["code"]]})
        model.await_codes()
        self.configure({"warnings-as-errors": True})
        self.assertEqual(model.await_codes(warning["code"])[0]["severity"], 1)

    def test_the_model_is_held_to_its_checkpoint_as_that_changes(self) -> None:
        self.start()
        weights = self.folder / "w.safetensors"
        weights.write_bytes(checkpoint("w", "F32", [4, 8], 128))
        self.configure({"weights": [weights.name]})
        model = self.open(SOUND)
        self.assertEqual(codes(model.diagnostics()), ["weight-mismatch"])
        weights.write_bytes(checkpoint("w", "BF16", [4, 8], 64))
        model.await_codes()
