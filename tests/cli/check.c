/* dtypec check and dtypec types. */
#include "tests/cli/documents.h"

TestSuite(check, .init = shell_enter);
TestSuite(types, .init = shell_enter);

#define LINEAR "examples/seeds/linear_after_noise.c"
#define CONV "examples/seeds/conv_in_one_config.c"

/* A float narrowed and widened again: a warning, on line 4. */
static const char round_trip[] = "DT_GRAPH(g, DT_TORCH) {\n"
                                 "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(4));\n"
                                 "    dt_output(\"y\", dt_cast(dt_cast(x, DT_BF16), DT_F32));\n"
                                 "}\n";

Test(check, the_seeds_fail_where_their_markers_say) {
    expect_match(shell_ok("python3 scripts/verify-cases dtypec examples/seeds").out,
                 "^5 passed, 0 failed$");
}

Test(check, the_examples_are_clean) {
    Outcome outcome = shell_ok("dtypec check $(grep -l ^DT_GRAPH examples/*.c examples/embed/*.c)");
    cr_expect_str_empty(outcome.out);
    cr_expect_str_empty(outcome.err);
}

Test(check, text_goes_to_standard_error) {
    Outcome outcome = shell("dtypec check " LINEAR);
    expect_status(outcome, 1);
    cr_expect_str_empty(outcome.out);
    expect_match(outcome.err, "^" LINEAR ":15:12: error: .*f32.*bf16.* \\[operand-mismatch\\]\n"
                              "   15 \\|     return dt_linear\\(x, weight, bias\\);.*\n"
                              "      \\| {22}\\^  ~~~~~~.*\n");
    expect_match(outcome.err, "^" LINEAR ":8:24: note: ");
    expect_match(outcome.err, "^help: ");
    expect_no_match(outcome.err, "\033|^dtypec:");
}

Test(check, text_says_which_configurations_fail) {
    expect_match(shell("dtypec check " CONV).err,
                 "fails with dtype=bf16 or dtype=f16; fine with dtype=f32$");
}

Test(check, json_goes_to_standard_output) {
    Outcome outcome = shell("dtypec check --format json " CONV);
    expect_status(outcome, 1);
    cr_expect_str_empty(outcome.err);
    json_t *diagnostics = diagnostics_of(outcome);
    cr_assert_eq(json_array_size(diagnostics), 1);
    json_t *diagnostic = json_array_get(diagnostics, 0);
    expect_member(diagnostic, "severity", "\"error\"");
    expect_member(diagnostic, "code", "\"operand-mismatch\"");
    expect_member(diagnostic, "file", "\"" CONV "\"");
    expect_member(diagnostic, "line", "14");
    expect_member(diagnostic, "column", "25");
    expect_member(diagnostic, "graph", "\"embed_video\"");
    expect_member(diagnostic, "when", "[{\"dtype\": \"bf16\"}, {\"dtype\": \"f16\"}]");
    expect_member(diagnostic, "unless", "[{\"dtype\": \"f32\"}]");
    cr_expect_gt(json_array_size(json_object_get(diagnostic, "notes")), 0);
    cr_expect_gt(json_array_size(json_object_get(diagnostic, "fixes")), 0);
}

Test(check, set_fixes_a_choice) {
    shell_ok("dtypec check --set dtype=f32 " CONV);
    expect_status(shell("dtypec check --set dtype=bfloat16 " CONV), 1);
    expect_refusal(shell("dtypec check --set dtype=banana " CONV), "banana");
    expect_refusal(shell("dtypec check -DFIXED --set dtpye=f32 " CONV), "dtpye");
}

Test(check, warnings_pass_unless_asked_not_to) {
    write_model("m.c", round_trip);
    expect_match(shell_ok("dtypec check m.c").err, "^m.c:4:[0-9]+: warning: ");
    Outcome strict = shell("dtypec check -Werror m.c");
    expect_status(strict, 1);
    expect_match(strict.err, "^m.c:4:[0-9]+: error: ");

    json_t *warning = json_array_get(diagnostics_of(shell_ok("dtypec check --format=json m.c")), 0);
    const char *code = json_string_value(json_object_get(warning, "code"));
    cr_expect_str_empty(shell_ok("dtypec check -Werror -Wno-%s m.c", code).err);
}

Test(check, an_error_cannot_be_silenced) {
    expect_status(shell("dtypec check -Wno-operand-mismatch " LINEAR), 1);
}

Test(check, a_missing_file_does_not_hide_the_others) {
    Outcome outcome = shell("dtypec check --format json nowhere.c " LINEAR " " CONV);
    expect_refusal(outcome, "nowhere.c");
    cr_expect_eq(json_array_size(diagnostics_of(outcome)), 2);
}

Test(check, flags_come_from_the_command_line_or_a_compilation_database) {
    shell_ok("mkdir 'my headers' out && echo '#define WANTED DT_F16' >'my headers/wanted.h'");
    write_model("m.c", "#include \"wanted.h\"\n"
                       "DT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_output(\"y\", dt_expect(dt_input(\"x\", T, DT_SCALAR), WANTED));\n"
                       "}\n");
    put_text(test_arena(), ".", "out/compile_commands.json",
             "[{\"directory\": \".\", \"file\": \"m.c\", "
             "\"command\": \"cc -I 'my headers' -DT=DT_F16 -fno-such-flag -c m.c\"}]");
    shell_ok("dtypec check m.c -I 'my headers' -D T=DT_F16");
    expect_status(shell("dtypec check m.c -I'my headers' -DT=DT_F32"), 1);
    shell_ok("dtypec check m.c -p out");
    expect_status(shell("dtypec check m.c -p out -DT=DT_F32"), 1);
    expect_refusal(shell("dtypec check " CONV " -p out"), "no command for");
    shell_ok("dtypec check examples/fusion.c -p build");
}

Test(check, marks_line_up_under_tabs_and_wide_characters) {
    write_model("m.c", "DT_GRAPH(g, DT_TORCH) {\r\n"
                       "\t/* 模型 */ nope;\r\n"
                       "}\r\n");
    expect_match(shell("dtypec check m.c").err, "^    3 \\|     /\\* 模型 \\*/ nope;\n"
                                                "      \\| {16}\\^");
}

Test(check, control_characters_and_bad_utf8_are_escaped) {
    write_model("caf\xe9.c", "DT_GRAPH(g, DT_TORCH) { /* \033[2J */ nope; }\n");
    const char *text = shell("dtypec check caf*.c").err;
    expect_match(text, "^caf\\\\xe9.c:2:");
    expect_no_match(text, "\033");
    cr_expect_eq(json_array_size(diagnostics_of(shell("dtypec check --format json caf*.c"))), 1);
}

Test(types, text_lists_every_edge_with_the_implicit_casts) {
    const char *out = shell_ok("dtypec types -DFIXED " LINEAR).out;
    expect_match(out, "^graph compute_loss$");
    expect_match(out, ":20:24 +%[0-9]+ = input \"latent\" +bf16\\[batch, 1024, 64\\]$");
    expect_match(out, ":8:[0-9]+ +%[0-9]+ = cast.* f32\\[batch, 1024, 64\\]  \\(implicit\\)$");
    expect_match(out, ":15:12 +%[0-9]+ = linear.* bf16\\[batch, 1024, 4096\\]$");
}

Test(types, a_broken_model_is_listed_as_far_as_it_goes) {
    Outcome outcome = shell("dtypec types " LINEAR);
    expect_status(outcome, 1);
    expect_match(outcome.out, "= add.* f32\\[batch, 1024, 64\\]$");
    expect_no_match(outcome.out, "= linear");
    expect_match(outcome.err, "operand-mismatch");
}

Test(types, json_has_a_graph_for_each_configuration) {
    json_t *graphs = json_object_get(
        document_of(shell_ok("dtypec types --format json -DFIXED " CONV)), "graphs");
    cr_assert_eq(json_array_size(graphs), 3);
    json_t *graph = json_array_get(graphs, 1), *edges = json_object_get(graph, "edges");
    expect_member(graph, "configuration", "{\"dtype\": \"bf16\"}");
    json_t *last = json_array_get(edges, json_array_size(edges) - 1);
    expect_member(last, "name", "\"patches\"");
    expect_member(last, "dtype", "\"bf16\"");
    expect_member(last, "shape", "[\"batch\", 1152, 16, 16, 16]");
}
