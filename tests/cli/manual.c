/* The manual is true: its examples are cut from the pages and run, and its links lead somewhere.
 * explain.c has the examples of docs/codes.md, install.c those of examples/repository, and ranks/
 * and python/ those that need MPI or Python. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tests/cli/markdown.h"

TestSuite(manual, .init = shell_enter);

/* ---- Commands with what they print --------------------------------------------------------- */

static const char *folder_of_examples(const Page *page) {
    if (strcmp(page->path, "docs/command-line.md") == 0)
        return "examples/seeds";
    return strcmp(page->path, "docs/build-integration.md") == 0 ? "examples/repository" : ".";
}

/* A line of three dots stands for any lines, and all else for itself. */
static const char *pattern_of(const char *shown) {
    Text pattern = {test_arena()};
    for (const char *line; (line = take_line(&shown));) {
        if (strcmp(line, "...") == 0)
            text_put(&pattern, "*");
        else
            for (; *line; line++)
                text_format(&pattern, "\\%c", *line);
        text_put(&pattern, "\n");
    }
    return text_string(&pattern);
}

Test(manual, commands_print_what_is_shown) {
    int count = 0;
    for (const Page *page = every_page(); page->path; page++) {
        for (int i = 0; i < page->blocks.count; i++) {
            const char *shown = page->blocks.items[i].text;
            if (!starts_with(shown, "$ dtypec "))
                continue;
            const char *command = take_line(&shown) + strlen("$ ");
            const char *printed = shell("cd %s && %s 2>&1", folder_of_examples(page), command).out;
            cr_expect_eq(fnmatch(pattern_of(shown), printed, 0), 0, "%s: `%s` prints:\n%s",
                         page->path, command, printed);
            count++;
        }
    }
    cr_expect_geq(count, 5);
}

/* ---- Shell examples ------------------------------------------------------------------------ */

/* Where ./dev unpacks packages, they are on the library path, which must then stay. */
static const char *keeping_library_path(const char *line) {
    const char *old = getenv("LD_LIBRARY_PATH");
    if (!old || !starts_with(line, "LD_LIBRARY_PATH="))
        return line;
    int length = (int)strcspn(line, " ");
    return FORMAT("%.*s:$LD_LIBRARY_PATH%s", length, line, line + length);
}

/* Runs the block that holds `words`, but for lines that build the project or start an editor. */
static Outcome run_example(const char *path, const char *words) {
    Page page = page_read(path);
    const char *block = page_block(&page, words);
    Text script = {test_arena()};
    for (const char *line; (line = take_line(&block));)
        if (!starts_with(line, "./dev build") && !starts_with(line, "code "))
            text_format(&script, "%s\n", keeping_library_path(line));
    put_text(test_arena(), ".", "example.sh", text_string(&script));
    return shell_ok("HOME=$PWD sh -e example.sh");
}

Test(manual, embedding) {
    const char *printed = run_example("docs/embedding.md", "-o classifier.dtg").out;
    expect_match(printed, "^compiled [1-9]");
    expect_match(printed, "^compiled 0 ");
    if (*SANITIZERS)
        cr_skip_test("linking a sanitized library takes more flags than the page gives");
    shell_ok("ln -s '%s/include' .", SOURCE_DIR);
    run_example("docs/embedding.md", "cc examples/embed/main.c");
    expect_match(shell_ok("./embed classifier.dtg").out, "^compiled 0 ");
}

Test(manual, installing) {
    run_example("docs/build-integration.md", "cmake --install");
    shell_ok(".local/bin/dtypec --version");
}

Test(manual, drawing) {
    if (shell("dot -V").status)
        cr_skip_test("Graphviz is missing");
    shell_ok("cp examples/seeds/linear_after_noise.c .");
    run_example("docs/command-line.md", "--format dot");
    shell_ok("grep -q '</svg>' cause.svg");
}

Test(manual, setting_up_editors) {
    shell_ok("ln -s '%s/editors' .", SOURCE_DIR);
    run_example("docs/editors.md", "nvim");
    run_example("docs/editors.md", "pack.py");
    shell_ok("test -s .config/nvim/lsp/dtypec.lua && test -s dtypec.vsix");
}

Test(manual, running_on_the_simulator) {
    if (!exists("build/gpusim/libcuda.so.1"))
        cr_skip_test("the GPU simulator is not built");
    write_model("model.c", "DT_GRAPH(g, DT_TORCH) {\n"
                           "    dt_output(\"y\", dt_neg(dt_input(\"x\", DT_F32, dt_shape(2))));\n"
                           "}\n");
    Tensor x = tensor_of(test_arena(), "x", "f32[2] = 1, -2");
    write_tensors("in.safetensors", &x, 1);
    run_example("docs/simulator.md", "--device cuda");
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("out.safetensors", "y")),
                     "f32[2] = -1, 2");
}

/* ---- Files and fragments ------------------------------------------------------------------- */

Test(manual, whole_models_are_clean) {
    int count = 0;
    for (const Page *page = every_page(); page->path; page++) {
        for (int i = 0; i < page->blocks.count; i++) {
            const Block *block = &page->blocks.items[i];
            if (strcmp(block->language, "c") != 0 || !strstr(block->text, "DT_GRAPH("))
                continue;
            put_text(test_arena(), ".", "model.c", block->text);
            Outcome outcome = shell("dtypec check -Werror model.c");
            cr_expect_eq(outcome.status, 0, "%s:\n%s", page->path, outcome.err);
            count++;
        }
    }
    cr_expect_geq(count, 1);
}

Test(manual, the_comment_silences_its_warning) {
    Page page = page_read("docs/diagnostics.md");
    write_model("model.c", FORMAT("DT_GRAPH(g, DT_TORCH) {\n"
                                  "dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2));\n"
                                  "%sdt_output(\"y\", x);\n}\n",
                                  page_block(&page, "dtypec: allow(")));
    cr_expect_str_empty(shell_ok("dtypec check model.c").err);
    expect_match(shell_ok("sed -i 's,//.*,,' model.c && dtypec check model.c").err, "warning: ");
}

Test(manual, the_project_file_and_the_make_rule_work) {
    Page page = page_read("docs/build-integration.md");
    put_text(test_arena(), ".", "dtypec.json", page_block(&page, "\"overrides\""));
    put_text(test_arena(), ".", "Makefile", page_block(&page, "%.passed"));
    put_text(test_arena(), ".", "include/sizes.h", "enum { WIDTH = 2 };\n");
    write_model("m.c", "#include <sizes.h>\nDT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_output(\"y\", dt_input(\"x\", DT_F32, dt_shape(WIDTH)));\n"
                       "}\n");
    shell_ok("make m.passed && make --question m.passed");
    expect_status(shell("touch -d tomorrow include/sizes.h && make --question m.passed"), 1);
}

Test(manual, the_steps_of_embedding_compile) {
    Page page = page_read("docs/embedding.md");
    put_text(test_arena(), ".", "steps.c",
             FORMAT("#include <dtypec/runtime.h>\n#include <stdio.h>\n"
                    "void use(const void *data, const int64_t *shape);\nint main(void) {\n%s}\n",
                    page_block(&page, "dtypec_session_create")));
    shell_ok("cc -std=c11 -Wall -Werror -fsyntax-only -I'%s/include' steps.c", SOURCE_DIR);
}

/* softmax([2, 0.5, -0.5]) and softmax([-1, 3.5, -0.5]) */
Test(manual, executables) {
    cr_expect_str_eq(run_example("docs/executables.md", "embed_executable").out,
                     "  0.766  0.171  0.063\n  0.011  0.971  0.018\n");
    Page page = page_read("docs/executables.md");
    put_text(test_arena(), ".", "steps.c",
             FORMAT("#include <dtypec/executable.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
                    "int main(void) {\n%s}\n",
                    page_block(&page, "dtypec_executable_create")));
    shell_ok("cc -std=c11 -Wall -Werror %s -I'%s/include' steps.c -Lbuild -ldtypec -Wl,-rpath,'%s'",
             *SANITIZERS ? "-fsanitize=" SANITIZERS : "", SOURCE_DIR, BINARY_DIR);
    cr_expect_str_eq(shell_ok("./a.out").out, "0.971\n");
}

Test(manual, the_fragments_of_the_builder_make_a_program) {
    Page page = page_read("docs/builder.md");
    Text program = {test_arena()};
    text_put(&program, "#include <dtypec/builder.h>\n#include <stdio.h>\nint main(void) {\n");
    for (int i = 0; i < page.blocks.count; i++)
        if (strcmp(page.blocks.items[i].language, "c") == 0)
            text_put(&program, page.blocks.items[i].text);
    text_put(&program, "}\n");
    put_text(test_arena(), ".", "steps.c", text_string(&program));
    shell_ok("cc -std=c11 -Wall -Werror %s -I'%s/include' steps.c -Lbuild -ldtypec -Wl,-rpath,'%s'",
             *SANITIZERS ? "-fsanitize=" SANITIZERS : "", SOURCE_DIR, BINARY_DIR);
    expect_match(shell_ok("./a.out").out, "^steps.c:[0-9:]+ error: .*\\[operand-mismatch\\]");
    expect_match(run_example("docs/builder.md", "build_graph").out, "^0.3333 ");
}

/* ---- Links and lists ----------------------------------------------------------------------- */

static void expect_link(const Page *page, const char *link) {
    const char *file = arena_string(test_arena(), link, strcspn(link, "#"));
    const char *path = *file ? file_beside(test_arena(), page->path, file) : page->path;
    const char *anchor = strchr(link, '#');
    bool found = exists(FORMAT(SOURCE_DIR "/%s", path));
    if (found && anchor) {
        Page target = page_read(path);
        found = page_has_anchor(&target, anchor + 1);
    }
    cr_expect(found, "%s: nothing is at %s", page->path, link);
}

Test(manual, links_lead_somewhere) {
    int count = 0;
    for (const Page *page = every_page(); page->path; page++) {
        for (const char *at = page->prose; (at = strstr(at, "]("));) {
            at += strlen("](");
            const char *link = arena_string(test_arena(), at, strcspn(at, ")"));
            if (!strstr(link, "://"))
                expect_link(page, link);
            count++;
        }
    }
    cr_expect_geq(count, 100);
}

Test(manual, the_readme_lists_every_page) {
    const char *readme = page_read("README.md").prose;
    for (const Page *page = every_page(); page->path; page++)
        cr_expect(!starts_with(page->path, "docs/") || strstr(readme, FORMAT("(%s)", page->path)),
                  "README.md has no link to %s", page->path);
}

Test(manual, every_environment_variable_is_described) {
    const char *prose = page_read("docs/environment.md").prose;
    const char *names =
        shell_ok("cd '%s' && grep -rhoE '(getenv|setting|environ.get)\\(\"[A-Z_0-9]+\"' analyzer "
                 "base cli codegen driver formats graph lsp python report runtime | cut -d'\"' -f2",
                 SOURCE_DIR)
            .out;
    expect_match(names, "^DTYPEC_CACHE_DIR$");
    for (const char *name; (name = take_line(&names));)
        if (strcmp(name, "HOME") != 0)
            expect_match(prose, FORMAT("[`$]%s[`/]", name));
}

Test(manual, every_command_and_option_is_described) {
    const char *prose = page_read("docs/command-line.md").prose;
    const char *commands = shell_ok("dtypec --help | grep -Eo '^  [a-z]+' | tr -d ' '").out;
    cr_assert(*commands);
    for (const char *command; (command = take_line(&commands));) {
        expect_match(prose, FORMAT("^\\| `dtypec %s", command));
        const char *options =
            shell_ok("dtypec %s --help | grep -Eo '^  (-[a-z], )?-[-a-zA-Z]+' | tr -s ', ' '\\n'",
                     command)
                .out;
        for (const char *option; (option = take_line(&options));)
            if (*option)
                expect_match(prose, FORMAT("[` ]%s[` ]", option));
    }
}
