/* SARIF, GitHub's annotations, the picture and the terminal, and that users' text stays text in
 * them all. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/cli/documents.h"

TestSuite(sarif, .init = shell_enter);
TestSuite(github, .init = shell_enter);
TestSuite(picture, .init = shell_enter);
TestSuite(terminal, .init = shell_enter);

#define LINEAR "examples/seeds/linear_after_noise.c"
#define TOOLS SOURCE_DIR "/.deps/command"

/* As C source spells it. It has what would end a string, a label, a line or a command in each
 * format, a terminal's escape, a direction override, U+FFFF, and a byte that is not UTF-8. */
#define AWKWARD "\\\"</td>&amp;\\\\N{0}[a](b)%0A\\n::warning::x\\033[2J\\u202e\\uffff\\xe9"
#define AWKWARD_FILE "a:b,c #%41\n\xc3\xa9.c"

static void write_awkward_model(void) {
    write_model(AWKWARD_FILE,
                "DT_GRAPH(g, DT_TORCH) {\n"
                "    dt_scope_begin(\"" AWKWARD "\");\n"
                "    dt_dtype dtype = dt_choice(\"c" AWKWARD "\", DT_F32, DT_F16);\n"
                "    dt_tensor x = dt_input(\"" AWKWARD "\", dtype, dt_shape(dt_dim(\"n" AWKWARD
                "\")));\n"
                "    dt_tensor w = dt_relu(dt_param(\"w" AWKWARD "\", DT_F32, dt_shape(2)));\n"
                "    dt_output(\"y\", dt_matmul(x, w));\n"
                "    dt_input(\"" AWKWARD "\", DT_I8, DT_SCALAR);\n"
                "    dt_scope_end();\n"
                "}\n");
}

static int count_lines(const char *text) {
    int count = 0;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

/* ---- SARIF -------------------------------------------------------------------------------- */

static json_t *sarif_run(const char *files) {
    return member(document_of(shell("dtypec check --format sarif %s", files)), "runs/0");
}

Test(sarif, validates_against_the_schema) {
    if (!exists(TOOLS "/sarif_pydantic"))
        cr_skip_test("the validator is missing; ./dev test installs it");
    write_awkward_model();
    write_model("imported.c", "#line 40 \"/src/model.py\"\nDT_GRAPH(g, DT_JAX) {\n"
                              "    dt_output(\"y\", dt_input(\"x\", DT_F64, DT_SCALAR));\n}\n");
    write_model("broken.c", "int x = ;\n");
    shell("dtypec check --format sarif examples/seeds/ . nowhere.c >full.sarif");
    shell_ok("dtypec check --format sarif examples/fusion.c >empty.sarif");
    shell_ok("sed 's/\"startLine\"/\"line\"/' full.sarif >wrong.sarif");
    const char *verdicts = shell_ok("PYTHONPATH='" TOOLS "' python3 tests/cli/validate.py "
                                    "full.sarif empty.sarif wrong.sarif")
                               .out;
    expect_match(verdicts, "^full.sarif: valid\nempty.sarif: valid\nwrong.sarif: .*'line'");
}

Test(sarif, a_code_flow_leads_from_the_origins_by_the_cause_to_the_error) {
    json_t *run = sarif_run(LINEAR), *result = member(run, "results/0");
    expect_member(run, "invocations/0/executionSuccessful", "true");
    expect_member(
        run, FORMAT("tool/driver/rules/%lld/id", json_integer_value(member(result, "ruleIndex"))),
        "\"operand-mismatch\"");
    expect_member(result, "locations/0/physicalLocation",
                  "{\"artifactLocation\": {\"uri\": \"" LINEAR "\", \"uriBaseId\": \"%SRCROOT%\"}, "
                  "\"region\": {\"startLine\": 15, \"startColumn\": 12, \"endLine\": 15, "
                  "\"endColumn\": 38}}");
    static const char *const lines[] = {"13", "21", "8", "27", "15"};
    for (int i = 0; i < COUNT_OF(lines); i++)
        expect_member(result,
                      FORMAT("codeFlows/0/threadFlows/0/locations/%d/location/physicalLocation/"
                             "region/startLine",
                             i),
                      lines[i]);
}

Test(sarif, columns_count_characters_and_not_the_byte_order_mark) {
    /* After the mark, 27 characters come before the `x`, in 32 bytes. */
    put_text(test_arena(), ".", "layer.h",
             "\xef\xbb\xbf/*\xc3\xa9\xf0\x9f\x98\x80\xc3\xa9*/\tf(r) { r dt_matmul(x, w); }\r\n");
    write_model("m.c", "static dt_tensor x, w;\n#define f(r) static dt_tensor layer(void)\n"
                       "#define r return\n#include \"layer.h\"\nDT_GRAPH(g, DT_TORCH) {\n"
                       "    x = dt_input(\"x\", DT_F32, dt_shape(2));\n"
                       "    w = dt_param(\"w\", DT_F16, dt_shape(2));\n"
                       "    dt_output(\"y\", layer());\n}\n");
    expect_member(sarif_run("m.c"), "results/0/fixes/0/artifactChanges/0/replacements/0",
                  "{\"deletedRegion\": {\"startLine\": 1, \"startColumn\": 28, \"endLine\": 1, "
                  "\"endColumn\": 28}, \"insertedContent\": {\"text\": \"dt_cast(\"}}");
}

Test(sarif, names_stay_text_and_a_failure_is_a_notification) {
    write_awkward_model();
    json_t *run = sarif_run(". nowhere.c");
    expect_member(run, "results/0/locations/0/physicalLocation/artifactLocation/uri",
                  "\"a%3Ab%2Cc%20%23%2541%0A%C3%A9.c\"");
    expect_match(string_member(run, "results/0/message/text"), "\\{\\{0\\}\\}\\[a\\] \\(b\\)");
    expect_member(run, "invocations/0/executionSuccessful", "false");
    expect_match(string_member(run, "invocations/0/toolExecutionNotifications/0/message/text"),
                 "nowhere.c");
}

Test(sarif, every_rule_has_what_github_requires) {
    static const char *const required[] = {"id", "shortDescription/text", "fullDescription/text",
                                           "help/text"};
    json_t *rules = member(sarif_run(LINEAR), "tool/driver/rules");
    cr_expect_gt(json_array_size(rules), 30);
    for (size_t i = 0; i < json_array_size(rules); i++) {
        for (int j = 0; j < COUNT_OF(required); j++) {
            const char *path = FORMAT("%zu/%s", i, required[j]);
            size_t length = json_string_length(member(rules, path));
            cr_expect(length && (length <= 1024 || j == 3), "%s has %zu bytes", path, length);
        }
    }
    expect_match(shell_ok("cat examples/repository/.github/workflows/dtypec.yml").out,
                 "upload-sarif@v4$");
}

/* The value is what GitHub's upload action gives the first line of this text. */
Test(sarif, a_fingerprint_is_the_one_that_github_works_out) {
    static const char *const texts[] = {" a\nb\n  \t\tc\n d", "a\r\nb\rc\r\nd"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        put_text(test_arena(), ".", "m.c", texts[i]);
        expect_member(sarif_run("m.c"), "results/0/partialFingerprints",
                      "{\"primaryLocationLineHash\": \"271789c17abda88f:1\"}");
    }
}

/* ---- GitHub ------------------------------------------------------------------------------- */

Test(github, an_annotation_names_its_file_from_the_top_of_the_checkout) {
    shell_ok("mkdir models && cp " LINEAR " models/m.c");
    Outcome outcome = shell("export GITHUB_WORKSPACE=$(pwd -P) && cd models && "
                            "dtypec check --format github m.c");
    expect_status(outcome, 1);
    cr_expect_str_empty(outcome.err);
    cr_expect_eq(count_lines(outcome.out), 1);
    expect_match(outcome.out, "^::error file=models/m.c,line=15,col=12,title=dtypec "
                              "\\(operand-mismatch\\)::m.c:15:12: error: linear .*%0Ahelp: ");
}

Test(github, names_cannot_start_a_command) {
    write_awkward_model();
    const char *out = shell("dtypec check --format github .").out;
    cr_expect_eq(count_lines(out),
                 (int)json_array_size(diagnostics_of(shell("dtypec check --format json ."))));
    expect_match(out, "^::error file=a%3Ab%2Cc #%2541\\\\x0a\xc3\xa9.c,line=.*\\(b\\)%250A");
    expect_no_match(out, "^::warning|\r|\033");
}

/* ---- The picture -------------------------------------------------------------------------- */

/* What Graphviz makes of it, which must be without a complaint. */
static json_t *draw(const char *arguments) {
    if (shell("echo 'graph {}' | dot -Tjson").status)
        cr_skip_test("Graphviz is missing");
    Outcome outcome = shell_ok("dtypec types --format dot %s 2>/dev/null | dot -Tjson", arguments);
    cr_expect_str_empty(outcome.err);
    return document_of(outcome);
}

/* All the words that Graphviz sets for a box or a cluster. */
static const char *words_of(const json_t *object) {
    Text words = {test_arena()};
    for (size_t i = 0; i < json_array_size(member(object, "_ldraw_")); i++) {
        const char *text = json_string_value(member(object, FORMAT("_ldraw_/%zu/text", i)));
        text_put(&words, text ? text : "");
    }
    return text_string(&words);
}

static const char *all_words(const json_t *picture) {
    Text words = {test_arena()};
    for (size_t i = 0; i < json_array_size(member(picture, "objects")); i++)
        text_format(&words, "%s\n", words_of(member(picture, FORMAT("objects/%zu", i))));
    return text_string(&words);
}

/* "tail -> head" by their first words, for each edge that has the attribute. */
static const char *edges_with(const json_t *picture, const char *key, const char *value) {
    Text list = {test_arena()};
    for (size_t i = 0; i < json_array_size(member(picture, "edges")); i++) {
        const json_t *edge = member(picture, FORMAT("edges/%zu", i));
        if (strcmp(string_member(edge, key), value) != 0)
            continue;
        for (int end = 0; end < 2; end++) {
            json_int_t id = json_integer_value(member(edge, end ? "head" : "tail"));
            const char *words = words_of(member(picture, FORMAT("objects/%lld", id)));
            text_format(&list, end ? "%.*s\n" : "%.*s -> ", (int)strcspn(words, " "), words);
        }
    }
    return text_string(&list);
}

Test(picture, gpt2_fits_on_a_page_with_its_layers_folded) {
    json_t *picture = draw("examples/gpt2.c --set dtype=bf16");
    expect_match(all_words(picture), "^h.0 … h.11  × 12");
    expect_no_match(all_words(picture), "^h.1");

    /* On A4, in points, its smallest type must not shrink from 9 to under 7. */
    char *height;
    double width = strtod(string_member(picture, "bb") + strlen("0,0,"), &height);
    cr_expect(width * 7 / 9 < 595 && strtod(height + 1, NULL) * 7 / 9 < 842, "it takes %s",
              string_member(picture, "bb"));
    expect_match(shell_ok("dtypec types --format dot --unfold examples/gpt2.c").out, "<b>h.7 </b>");
}

Test(picture, the_path_from_the_cause_is_marked_and_edges_have_their_dtypes_colours) {
    json_t *picture = draw(LINEAR);
    cr_expect_str_eq(edges_with(picture, "penwidth", "3.5"),
                     "mul -> add\nadd -> operand-mismatch\n");
    expect_match(all_words(picture), "^mul .*the cause, on line 8$");
    cr_expect_str_eq(edges_with(picture, "color", "#1a7f37"),
                     "input -> implicit\nrandn -> implicit\n"
                     "param -> operand-mismatch\nparam -> operand-mismatch\n");
}

Test(picture, a_layer_that_differs_is_not_folded) {
    write_model("m.c",
                "DT_GRAPH(g, DT_TORCH) {\n"
                "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(4));\n"
                "    for (int i = 0; i < 12; i++) {\n"
                "        dt_scope_begin(dt_name(\"layer.%d.mlp\", i));\n"
                "        x = dt_cast(dt_exp(dt_cast(x, i == 4 ? DT_F16 : DT_BF16)), DT_F32);\n"
                "        dt_scope_end();\n"
                "    }\n"
                "    dt_output(\"y\", x);\n"
                "}\n");
    json_t *picture = draw("m.c -Wno-precision-round-trip");
    expect_match(all_words(picture),
                 "^layer.0 … layer.3  × 4 \nmlp \nlayer.4 \nmlp \nlayer.5 … layer.11  × 7 $");
    cr_expect_eq(json_array_size(member(picture, "edges")), 10); /* one chain, of 11 boxes */
}

Test(picture, names_stay_text) {
    write_awkward_model();
    expect_match(all_words(draw("*.c")),
                 "^input  \"</td>&amp;\\\\N\\{0\\}\\[a\\]\\(b\\)%0A\\\\x0a::warning::x\\\\x1b\\[2J"
                 "\\\\u202e\\\\uffff\\\\xe9  f");
}

/* ---- The terminal ------------------------------------------------------------------------- */

static const char *on_terminal(const char *environment, const char *command) {
    return shell("env -u NO_COLOR TERM=xterm %s script -qec '%s' /dev/null", environment, command)
        .out;
}

Test(terminal, has_colour_unless_it_is_refused) {
    expect_match(on_terminal("", "dtypec check " LINEAR), "\033\\[1;31merror:");
    static const char *const refusals[] = {"NO_COLOR=1", "TERM=dumb"};
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        const char *text = on_terminal(refusals[i], "dtypec check " LINEAR);
        expect_match(text, ":15:12: error: ");
        expect_no_match(text, "\033\\[[0-9;]*m");
    }
}

Test(terminal, long_work_shows_progress_and_erases_it) {
    put_text(test_arena(), ".", "slow", "#!/bin/sh\nsleep 1.2\nexit 1\n");
    write_model("m.c",
                "DT_GRAPH(g, DT_TORCH) { dt_output(\"y\", dt_randn(DT_F32, dt_shape(2))); }");
    shell_ok("chmod +x slow");
    expect_match(on_terminal("NO_COLOR=1 DTYPEC_CLANG=$PWD/slow", "dtypec run m.c --outputs out"),
                 "dtypec: compiling [a-z ]*, [0-9]+ s\r\033\\[Kdtypec: error: ");
}

Test(terminal, names_stay_text) {
    write_awkward_model();
    static const char *const commands[] = {"check -v .", "check --format json .", "types *.c",
                                           "types --format json *.c", "build *.c -o m.dtg"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const char *text = shell("dtypec %s 2>&1", commands[i]).out;
        expect_match(text, "::warning::x");
        expect_no_match(text, "^::|\033|\xe2\x80\xae|\xe9");
    }
}

/* A branch, a requirement and a product each print a size in their own way. */
Test(terminal, names_stay_text_in_what_is_compiled) {
    write_model(AWKWARD_FILE,
                "DT_GRAPH(g, DT_TORCH) {\n"
                "    dt_scope_begin(\"*/" AWKWARD "\");\n"
                "    int64_t n = dt_dim(\"n*/" AWKWARD "\"), m = dt_dim(\"m" AWKWARD "\");\n"
                "    dt_tensor x = dt_input(\"*/" AWKWARD "\", DT_F32, dt_shape(n, 64));\n"
                "    dt_tensor w = dt_input(\"w" AWKWARD "\", DT_F32, dt_shape(64, m));\n"
                "    if (n > 2)\n"
                "        x = dt_add(dt_softmax(x, 0), dt_transpose(w, 0, 1));\n"
                "    dt_output(\"y" AWKWARD "\", dt_matmul(x, w));\n"
                "    dt_scope_end();\n"
                "}\n");
    static const char *const commands[] = {"emit *.c --target plan", "emit *.c --target c",
                                           "emit *.c --target cuda", "bench *.c --device cpu"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        const char *text = shell("dtypec %s 2>&1", commands[i]).out;
        if (i == 1 || i == 2)
            expect_no_match(text, "::warning");
        else
            expect_match(text, "::warning::x\\\\x1b\\[2J\\\\u202e");
        expect_no_match(text, "^::|\033|\xe2\x80\xae|\xe9");
    }
}

Test(terminal, an_excerpt_is_the_same_however_the_file_was_saved) {
    static const char *const conversions[] = {"sed '1s/^/\xef\xbb\xbf/'", "sed 's/$/\r/'",
                                              "tr '\\n' '\\r'", "sed 's/^    /\t/'"};
    put_text(test_arena(), ".", "clean", "int first = ;\nvoid f(void) {\n    nope;\n}\n");
    const char *command = "dtypec check m.c 2>&1 | grep '^ '";
    const char *expected = shell_ok("cp clean m.c; %s", command).out;
    cr_expect_eq(count_lines(expected), 4);
    for (int i = 0; i < COUNT_OF(conversions); i++)
        cr_expect_str_eq(shell("%s <clean >m.c; %s", conversions[i], command).out, expected);
}
