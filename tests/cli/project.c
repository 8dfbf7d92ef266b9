/* Folders, the project file, several checkpoints, and depfiles. */
#include "tests/cli/documents.h"

TestSuite(folder, .init = shell_enter);
TestSuite(project, .init = shell_enter);
TestSuite(weights, .init = shell_enter);

#define LINEAR "examples/seeds/linear_after_noise.c"

static const char good[] =
    "DT_GRAPH(g, DT_TORCH) { dt_output(\"y\", dt_randn(DT_F32, DT_SCALAR)); }\n";

static const char round_trip[] =
    "DT_GRAPH(g, DT_TORCH) {\n"
    "    dt_output(\"y\", dt_cast(dt_cast(dt_randn(DT_F32, DT_SCALAR), DT_BF16), DT_F32));\n"
    "}\n";

static const char one_parameter[] =
    "DT_GRAPH(g, DT_TORCH) { dt_output(\"y\", dt_param(\"fc.weight\", DT_F32, dt_shape(2))); }\n";

static void put(const char *path, const char *text) {
    put_text(test_arena(), ".", path, text);
}

static void put_project(const char *members) {
    put("dtypec.json", FORMAT("{\"version\": 1, %s}\n", members));
}

static void put_checkpoint(const char *path, const char *name, const char *type) {
    Tensor tensor = tensor_of(test_arena(), name, "%s", type);
    write_tensors(path, &tensor, 1);
}

/* ---- Folders ------------------------------------------------------------------------------ */

Test(folder, only_models_are_checked_and_each_once) {
    write_model("repo/b/good.c", good);
    write_model("repo/a b/warns.c", round_trip);
    write_model("repo/helpers.c", "static int layers = 2;\n");
    put("repo/main.c", "#include <no_such.h>\nconst char *text = \"DT_GRAPH(\";\n");
    put("repo/indirect.c", "#include \"helpers.c\"\n  DT_GRAPH (g, DT_TORCH) {}\n");
    put("repo/out/CMakeCache.txt", "");
    shell_ok("mkdir repo/.hidden repo/old && ln -s .. repo/b/circle && "
             "for to in c.c out .hidden old; do cp " LINEAR " repo/$to; done");
    put("repo/dtypec.json", "{\"version\": 1, \"exclude\": [\"old/\"]}");

    Outcome outcome = shell("dtypec check -v repo/ repo/b/../c.c");
    expect_status(outcome, 1);
    expect_match(outcome.err,
                 "^repo/a b/warns.c: g: passed\n"
                 "repo/b/good.c: g: passed\n"
                 "repo/c.c: compute_loss: failed\n"
                 "repo/indirect.c: g: passed\n"
                 "dtypec: checked 4 files: 1 error, 1 warning; --fix would try to fix 1$");
    expect_no_match(outcome.err, "helpers|main|out/|hidden/|old/|circle");
    expect_status(shell("dtypec check repo/old/*.c"), 1);
    expect_refusal(shell("dtypec check repo/old"), "found no model in repo/old");
}

Test(folder, the_result_does_not_depend_on_the_jobs) {
    for (int format = 0; format < 2; format++) {
        const char *command = FORMAT("dtypec check -v --format %s examples/seeds/ nowhere.c",
                                     format ? "json" : "text");
        Outcome alone = shell("%s -j1", command), together = shell("%s --jobs 4", command);
        expect_status(together, 2);
        expect_match(together.err, "checked 5 files: 5 errors.*; 1 file could not be checked$");
        cr_expect_str_eq(together.err, alone.err);
        cr_expect_str_eq(together.out, alone.out);
    }
}

Test(folder, what_all_files_share_is_said_once) {
    put("broken.h", "int x = ;\n");
    write_model("a.c", "#include \"broken.h\"\n");
    write_model("b.c", "#include \"broken.h\"\n");
    cr_expect_eq(json_array_size(diagnostics_of(shell("dtypec check --format json ."))), 1);
    expect_refusal(shell("dtypec check a.c b.c --weights nowhere"), "nowhere");
}

Test(folder, source_that_is_no_utf8_text_is_refused_with_the_way_out) {
    shell_ok("iconv -t UTF-16 " LINEAR " >marked.c && iconv -t UTF-16BE " LINEAR " >wide.h");
    expect_match(shell("dtypec check .").err,
                 "^dtypec: error: marked.c is in UTF-16.*save it as UTF-8");
    write_model("m.c", "#include \"wide.h\"\n");
    expect_refusal(shell("dtypec check m.c"), "wide.h is in UTF-16");
    put("m.c", "version https://git-lfs.github.com/spec/v1\nsize 3\n");
    expect_refusal(shell("dtypec types m.c"), "git lfs pull");
}

Test(folder, a_database_need_not_know_every_model_that_is_found) {
    write_model("m.c", good);
    put("out/compile_commands.json", "[]");
    shell_ok("dtypec check . -p out");
    expect_match(shell("dtypec check . -p elsewhere").err, "^dtypec: error: .*elsewhere");
}

/* ---- The project file --------------------------------------------------------------------- */

Test(project, gives_flags_from_any_folder_and_the_command_line_outranks_it) {
    put("headers/wanted.h", "#define WANTED DT_F16\n");
    write_model("deep/down/m.c",
                "#include \"wanted.h\"\nDT_GRAPH(g, DT_TORCH) {\n"
                "    dt_expect(dt_input(\"x\", T, DT_SCALAR), WANTED);\n"
                "    dt_expect(dt_randn(dt_choice(\"d\", DT_F32, DT_F16), DT_SCALAR), T);\n"
                "}\n");
    put_project("\"include\": [\"headers\"], \"define\": [\"T=DT_F16\"], "
                "\"set\": {\"d\": \"half\", \"other\": true, \"size\": 8}");
    shell_ok("dtypec check deep/down/m.c && cd deep/down && dtypec check m.c && dtypec check ..");
    shell_ok("here=$PWD && cd / && dtypec build \"$here/deep/down/m.c\" -o \"$here/m.dtg\"");
    expect_status(shell("dtypec check . -DT=DT_F32"), 1);
    expect_status(shell("dtypec check . --set d=f32"), 1);
    expect_match(shell("dtypec check . --no-project").err, "wanted.h.*not found");
    shell_ok("mv dtypec.json other.json && dtypec check . --project other.json");
}

Test(project, the_nearest_file_alone_counts) {
    write_model("inner/m.c", round_trip);
    put_project("\"warnings-as-errors\": true");
    expect_status(shell("dtypec check inner/m.c"), 1);
    put("inner/dtypec.json", "\xef\xbb\xbf{\r\n\t\"version\": 1\r\n}\r\n");
    expect_match(shell_ok("dtypec check inner/m.c").err, "warning");
}

Test(project, overrides_apply_to_their_files_in_order) {
    write_model("models/quantized/m.c", round_trip);
    write_model("models/plain.c", round_trip);
    write_model("models/ranks.c", "#include <assert.h>\n"
                                  "DT_GRAPH(g, DT_TORCH) { assert(dt_world_size() == 8); }\n");
    put_project("\"overrides\": [{\"files\": \"./models/quantized\", \"silence\": "
                "[\"precision-round-trip\"]}, {\"files\": [\"*\"], \"world-size\": 4}, "
                "{\"files\": [\"*/ranks.c\"], \"world-size\": 8.0}]");
    json_t *diagnostics = diagnostics_of(shell_ok("dtypec check --format json models"));
    cr_expect_eq(json_array_size(diagnostics), 1);
    expect_member(diagnostics, "0/file", "\"models/plain.c\"");
}

Test(project, gives_checkpoints_and_run_takes_the_first) {
    write_model("m.c", one_parameter);
    put_checkpoint("full", "net.fc.weight", "f32[2] = 3, 4");
    put_checkpoint("half", "net.fc.weight", "f16[2]");
    put_project("\"weights\": [\"full\", \"half\"], \"weights-prefix\": \"net.\"");
    expect_match(shell("dtypec check m.c").err, "f16\\[2\\] in half \\[weight-mismatch\\]");
    shell_ok("dtypec check m.c --weights full && dtypec run m.c --outputs out");
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("out", "y")), "f32[2] = 3, 4");
}

Test(project, a_mistake_is_named) {
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"", "dtypec.json:1: this is not JSON"},
        {"[]", "\"version\": 1"},
        {"{\"version\": \"1\"}", "no quotes"},
        {"{\"version\": 2}", "needs a newer dtypec"},
        {"{\"version\": 1,\n}", "dtypec.json:2: .*no comma after the last"},
        {"{\"version\": 1 // ours\n}", "no comments"},
        {"{\"version\": 1, \"version\": 1}", "duplicate"},
        {"{\"version\": 1, \"include\": [\"caf\xe9\"]}", "not UTF-8"},
        {"\xff\xfe{", "UTF-16"},
        {"{\"version\": 1, \"includes\": []}",
         "\"includes\" is not a key; did you mean include\\?"},
        {"{\"version\": 1, \"define\": [1]}", "\"define\" must be a list of strings"},
        {"{\"version\": 1, \"set\": {\"a\": 1.5}}", "\"set\" must be an object"},
        {"{\"version\": 1, \"world-size\": 0}", "from 1 to"},
        {"{\"version\": 1, \"silence\": [\"flaot-overflow\"]}", "did you mean float-overflow\\?"},
        {"{\"version\": 1, \"overrides\": [{}]}", "each have \"files\""},
        {"{\"version\": 1, \"overrides\": [{\"files\": [], \"exclude\": []}]}", "of an override"},
    };
    write_model("m.c", good);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        put("dtypec.json", cases[i].text);
        expect_refusal(shell("dtypec check m.c"), cases[i].message);
    }
}

Test(project, a_depfile_names_all_that_was_read_and_a_failure_leaves_no_stamp) {
    put("my #1 $h.h", "#define UNUSED\n");
    write_model("m.c", FORMAT("#include <math.h>\n#include \"my #1 $h.h\"\n%s", one_parameter));
    put_project("\"weights\": \"model\"");
    put("model/model.safetensors.index.json", "{\"weight_map\": {\"fc.weight\": \"shard\"}}");
    put_checkpoint("model/shard", "fc.weight", "f32[2]");
    shell_ok("dtypec check m.c --stamp ok --depfile ok.d && test -f ok");
    cr_expect_str_eq(
        shell_ok("sed -n \"s| \\\\\\\\$||; s|^  $(pwd -P)/||p\" ok.d | LC_ALL=C sort").out,
        "dtypec.json\nm.c\nmodel/model.safetensors.index.json\nmodel/shard\n"
        "my\\ \\#1\\ $$h.h\n");
    expect_no_match(shell_ok("cat ok.d").out, "math.h|model.h");

    expect_status(shell("dtypec check " LINEAR " --stamp bad --depfile bad.d"), 1);
    cr_expect(!exists("bad") && !exists("bad.d"));
    expect_refusal(shell("dtypec check m.c --stamp my*.h"), "overwrite");
}

/* ---- Checkpoints -------------------------------------------------------------------------- */

Test(weights, each_of_several_is_checked) {
    write_model("m.c", one_parameter);
    put_checkpoint("full", "fc.weight", "f32[2]");
    put_checkpoint("half", "fc.weight", "f16[2]");
    shell_ok("dtypec check m.c --weights full");
    Outcome outcome = shell("dtypec check m.c --weights full --weights half");
    expect_status(outcome, 1);
    expect_match(outcome.err, "fails with .*half; fine with .*full$");
}

Test(weights, the_advised_prefix_fixes_the_check_and_the_run) {
    static const char *const stored_names[] = {"transformer.fc.weight", "weight"};
    write_model("m.c", one_parameter);
    for (int i = 0; i < COUNT_OF(stored_names); i++) {
        put_checkpoint("w", stored_names[i], "f32[2] = 5, 6");
        shell_ok("flag=$(dtypec check m.c --weights w 2>&1 | sed -n 's/^help: .* pass //p') && "
                 "test -n \"$flag\" && dtypec run m.c --weights w $flag --outputs out");
        cr_expect_str_eq(tensor_string(test_arena(), read_tensor("out", "y")), "f32[2] = 5, 6");
    }
}
