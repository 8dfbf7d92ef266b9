"""Diagnostics, hover, hints and fixes. The expected types are worked out from the models."""

import os
import signal

from session import BUGGY, CAPABLE, HEADER, ROOT, SOUND, ServerTest, codes
from test_protocol import ProtocolTest


class Diagnostics(ServerTest):
    def test_each_seed_has_its_error_and_cause_on_the_marked_lines(self) -> None:
        self.start()
        seeds = sorted((ROOT / "examples" / "seeds").glob("*.c"))
        self.assertTrue(seeds)
        for seed in seeds:
            with self.subTest(seed=seed.name):
                model = self.open(seed.read_text(), seed.name)
                (error,) = model.diagnostics()
                cause = error["relatedInformation"][0]["location"]
                self.assertEqual((error["severity"], error["source"]), (1, "dtypec"))
                for where, marker in (error["range"], "// error"), (cause["range"], "// cause"):
                    line = model.range_of(marker)["start"]["line"]
                    self.assertEqual((where["start"]["line"], where["end"]["line"]), (line, line))
                model.set("#define FIXED\n" + model.text)
                self.assertEqual(model.diagnostics(), [])

    def test_the_buffer_outranks_the_disk_and_closing_clears_it(self) -> None:
        self.start()
        self.write("model.c", SOUND)
        model = self.open(BUGGY)
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])
        model.tell("didClose")
        self.assertEqual(model.diagnostics(), [])

    def test_it_says_in_which_configurations(self) -> None:
        self.start()
        model = self.open(BUGGY.replace("DT_F32", 'dt_choice("dtype", DT_BF16, DT_F16)'))
        lines = model.diagnostics()[0]["message"].split("\n")
        self.assertEqual(lines[1], "fails with dtype=f16; fine with dtype=bf16")

    def test_an_imported_model_is_marked_in_its_c_text(self) -> None:
        self.start()
        model = self.open(BUGGY.replace("    dt_output", '#line 40 "net.py"\n    dt_output'))
        (error,) = model.diagnostics()
        self.assertEqual(error["range"], model.range_of("dt_linear(x, w, DT_NONE)"))
        self.assertRegex(error["message"], "^net.py:40: linear")

    def test_a_plain_client_gets_the_notes_as_text(self) -> None:
        self.start({})
        (error,) = self.open(BUGGY).diagnostics()
        self.assertNotIn("relatedInformation", error)
        self.assertIn('\nmodel.c:4: f32 comes from the input "x"', error["message"])
        self.assertNotIn("codeActionProvider", self.offer)

    def test_it_is_quiet_on_c_with_no_graph(self) -> None:
        self.start()
        for name, text in [
            ("empty.c", ""),
            ("plain.c", "int main(void) { return 0; }\n"),
            ("system.c", "#include <unistd.h>\n/* No DT_GRAPH(here). */\nint x = ;\n"),
            ("helpers.h", HEADER + "static dt_tensor f(dt_tensor x) { return dt_neg(x) }\n"),
        ]:
            other = self.open(text, name)
            self.assertEqual(other.hints(), [])
            other.set("#if 0\n" + text)
            other.tell("didSave")
            self.assertEqual(other.hints(), [])
            other.tell("didClose")
        self.assertEqual(self.unprompted(), [])

    def test_a_graph_may_come_and_go_and_hide_in_a_macro(self) -> None:
        self.start()
        model = self.open("")
        model.set(BUGGY)
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])
        model.set("int x;\n")
        self.assertEqual(model.diagnostics(), [])
        model.set("#define MODEL DT_GRAPH\n" + BUGGY.replace("DT_GRAPH", "MODEL"))
        model.tell("didSave")
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])
        model.replace("DT_F32", "DT_BF16")
        self.assertEqual(model.diagnostics(), [])


class Trouble(ProtocolTest):
    def test_half_typed_code_gets_one_quiet_line_and_keeps_its_types(self) -> None:
        self.start()
        model = self.open(BUGGY)
        model.hints()
        model.replace("    dt_tensor w", "    dt_tensor z = dt_ad(x, \n    dt_tensor w")
        (notice,) = model.diagnostics()
        self.assertEqual((notice["code"], notice["severity"]), ("c-error", 3))
        self.assertEqual(notice["range"], model.range_of("dt_ad"))
        self.assertEqual(model.hints(), ["x: f32[2, 8]", "w: bf16[4, 8]"])
        self.assertEqual(model.hover("w, DT_NONE"), "w: bf16[4, 8]")
        self.assertEqual(model.actions("dt_linear"), [])

    def test_a_model_that_is_typed_in_from_nothing(self) -> None:
        self.start()
        model = self.open("")
        for at, character in enumerate(BUGGY):
            model.change([model.splice(at, at, character)])
            if at % 9 == 0 and "DT_GRAPH(" in model.text and "}" not in model.text:
                self.assertEqual(codes(model.diagnostics()), ["c-error"])
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])

    def test_a_parser_crash_is_reported_and_survived(self) -> None:
        self.start()
        model = self.open("#pragma clang __debug crash\n" + BUGGY)
        (notice,) = model.diagnostics()
        self.assertEqual((notice["code"], notice["severity"]), ("not-checked", 2))
        self.assertIn("the C parser crashed", notice["message"])
        model.set(BUGGY)
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])

    def test_so_is_the_death_of_the_whole_check(self) -> None:
        self.start()
        model = self.open_endless()
        os.kill(self.await_parser()[0], signal.SIGKILL)
        self.assertIn("the check crashed", model.diagnostics()[0]["message"])
        model.set(SOUND)
        self.assertEqual(model.diagnostics(), [])

    def test_it_says_when_libclang_is_missing(self) -> None:
        self.start(DTYPEC_LIBCLANG=str(self.folder / "libclang.so"))
        self.assertIn("needs libclang", self.open(SOUND).diagnostics()[0]["message"])


class Types(ServerTest):
    def graph(self, body: str, before: str = "") -> object:
        self.start()
        return self.open(f"{HEADER}{before}\nDT_GRAPH(g, DT_TORCH) {{\n{body}\n}}\n")

    def test_hover_gives_the_innermost_tensor(self) -> None:
        self.start()
        model = self.open(SOUND)
        self.assertEqual(model.hover("x ="), "x: bf16[2, 8]")
        self.assertEqual(model.hover("w, DT_NONE"), "w: bf16[4, 8]")
        self.assertEqual(model.hover("dt_linear"), "dt_linear(x, w, DT_NONE): bf16[2, 4]")
        self.assertIsNone(model.hover("dt_output"))
        self.assertEqual(model.hints("w = dt_param"), ["w: bf16[4, 8]"])

    def test_markdown_is_sent_to_those_who_show_it(self) -> None:
        self.start({"textDocument": {"hover": {"contentFormat": ["markdown"]}}})
        self.assertEqual(self.open(SOUND).hover("x ="), "```text\nx: bf16[2, 8]\n```")

    def test_a_variable_has_the_type_that_it_has_at_that_point(self) -> None:
        model = self.graph("""
            dt_tensor x = dt_input("x", DT_F32, dt_shape(dt_dim("n"), 3));
            x = dt_cast(dt_transpose(x, 0, 1), DT_F16);
            dt_output("y", x);""")
        self.assertEqual(model.hints(), ["x: f32[n, 3]", "x: f16[3, n]"])
        self.assertEqual(model.hover("x, 0, 1"), "x: f32[n, 3]")
        self.assertEqual(model.hover("x);"), "x: f16[3, n]")

    def test_only_the_settings_that_matter_are_named(self) -> None:
        model = self.graph("""
            bool unrelated = dt_flag("unrelated");
            dt_dtype dtype = dt_choice("dtype", DT_F32, DT_F16);
            dtype = dtype == DT_F32 && dt_flag("half") ? DT_F16 : dtype;
            dt_tensor x = dt_input("x", dtype, DT_SCALAR);
            dt_output("y", unrelated ? x : dt_neg(x));""")
        self.assertEqual(
            model.hover("x =").split("\n"),
            [
                "x: f32|f16[]",
                "  f32[]  dtype=f32, half=false",
                "  f16[]  half=true or dtype=f16",
            ],
        )

    def test_types_by_call(self) -> None:
        model = self.graph(
            """dt_output("a", twice(dt_input("a", DT_F32, dt_shape(2, 3))));
               dt_output("b", twice(dt_input("b", DT_I32, dt_shape(2, 5))));""",
            "static dt_tensor twice(dt_tensor t) { return dt_add(t, t); }",
        )
        self.assertEqual(model.hints(), ["t: f32|i32[2, 3|5]"])
        self.assertEqual(
            model.hover("t, t").split("\n")[1:], ["  f32[2, 3]  from g:4", "  i32[2, 5]  from g:5"]
        )

    def test_types_by_rank_and_by_graph(self) -> None:
        model = self.graph(
            'dt_output("a", make(dt_rank() ? DT_F16 : DT_F32));',
            """static dt_tensor make(dt_dtype dtype) { return dt_full(dtype, DT_SCALAR, 0); }
               DT_GRAPH(h, DT_TORCH) { dt_output("b", make(DT_I8)); }""",
        )
        self.assertEqual(
            model.hover("dt_full").split("\n")[1:],
            [
                "  i8[]   graph=h; from h:3",
                "  f32[]  graph=g, rank=0; from g:5",
                "  f16[]  graph=g, rank=1; from g:5",
            ],
        )

    def test_a_macro_shows_its_result_and_not_its_insides(self) -> None:
        model = self.graph(
            """dt_tensor x = dt_input("x", DT_F32, dt_shape(4));
               LET(y, NARROW(x));
               dt_output("y", NARROW(y));""",
            """#define NARROW(t) dt_cast(dt_cast(t, DT_F64), DT_BF16)
               #define LET(name, value) dt_tensor hidden = value, name = hidden""",
        )
        self.assertEqual(model.hover("NARROW(y)"), "NARROW(y): bf16[4]")
        self.assertEqual(model.hints(), ["x: f32[4]", "y: bf16[4]"])

    def test_a_run_time_loop_shows_no_type_from_its_trial_trip(self) -> None:
        model = self.graph("""
            dt_tensor sum = dt_input("x", DT_F32, dt_shape(4));
            for (int64_t i = 0; i < dt_dim_range("n", 1, 8); i++) {
                dt_tensor steps = dt_arange(DT_F32, i + 1);
                sum = dt_add(sum, dt_sum(steps, DT_ALL_AXES, false));
            }
            dt_output("y", sum);""")
        self.assertRegex(model.hover("steps ="), r"\Asteps: f32\[[^|]+ \+ 1\]\Z")


class Fixes(ServerTest):
    def test_a_fix_names_its_diagnostic_and_the_version_that_it_is_for(self) -> None:
        self.start()
        model = self.open(SOUND)
        model.set(BUGGY)
        (action,) = model.actions('dt_output("y"')
        self.assertEqual((action["kind"], action["diagnostics"]), ("quickfix", model.diagnostics()))
        (change,) = action["edit"]["documentChanges"]
        self.assertEqual(change["textDocument"], {"uri": model.uri, "version": 2})
        self.assertEqual(model.actions("dt_param"), [])
        self.assertEqual(model.actions("dt_linear", only=["refactor"]), [])

    def test_an_editor_without_versions_gets_plain_changes(self) -> None:
        self.start({"textDocument": CAPABLE["textDocument"]})
        model = self.open(BUGGY)
        model.apply(model.actions("dt_linear")[0]["edit"]["changes"][model.uri])
        self.assertEqual(model.diagnostics(), [])

    def test_a_fix_that_would_make_another_error_is_not_offered(self) -> None:
        self.start()
        call = "dt_linear(x, w, DT_NONE)"
        model = self.open(
            BUGGY.replace(f'dt_output("y", {call});', f"dt_tensor y = {call};\nUSE(y);").replace(
                "USE(y)", 'dt_output("y", dt_matmul(y, dt_input("v", DT_F32, dt_shape(4, 4))))'
            )
        )
        self.assertEqual(codes(model.diagnostics()), ["operand-mismatch"])
        self.assertEqual(model.actions("dt_linear"), [])
