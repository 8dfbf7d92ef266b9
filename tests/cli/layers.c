/* The code is laid out as the tables of docs/contributing.md say. */
#include <string.h>

#include "base/text.h"
#include "tests/cli/markdown.h"

TestSuite(layers, .init = shell_enter);

/* The column "May use" of the folder's row. */
static const char *allowed_for(const char *folder) {
    const char *row = strstr(page_read("docs/contributing.md").prose, FORMAT("\n| `%s/", folder));
    cr_assert(row, "the table has no row for %s", folder);
    row++;
    const char *line = take_line(&row);
    const char *column = memrchr(line, '|', strlen(line) - 1);
    return FORMAT("%s %s", folder, column);
}

Test(layers, includes_follow_the_table) {
    static const char *const folders[] = {"include",  "base",    "graph",   "formats",
                                          "analyzer", "codegen", "kernels", "runtime",
                                          "report",   "driver",  "lsp",     "cli"};
    int count = 0;
    for (int i = 0; i < COUNT_OF(folders); i++) {
        const char *allowed = allowed_for(folders[i]);
        const char *lines =
            shell("cd '%s' && grep -r '^#include \"' %s", SOURCE_DIR, folders[i]).out;
        for (const char *line; (line = take_line(&lines)); count++) {
            const char *header = strchr(line, '"') + 1;
            const char *used = arena_string(test_arena(), header, strcspn(header, "/\""));
            cr_expect(strstr(allowed, used), "%s: %s may not use %s", line, folders[i], used);
        }
    }
    cr_expect_geq(count, 100);
}

/* An attention mask is compiled while it is lowered: attention_mask.c says why. */
Test(layers, stages_of_the_code_generator_include_only_earlier_ones) {
    static const char *const stages[] = {"ir", "lower", "fuse", "schedule", "emit", "plan"};
    Text found = {test_arena()};
    for (int early = 0; early < COUNT_OF(stages); early++)
        for (int late = early + 1; late < COUNT_OF(stages); late++)
            text_put(&found, shell("cd '%s' && grep -rl '^#include \"codegen/%s/' codegen/%s",
                                   SOURCE_DIR, stages[late], stages[early])
                                 .out);
    cr_expect_str_eq(text_string(&found), "codegen/lower/attention_mask.c\n");
}

Test(layers, only_the_front_end_includes_libclang) {
    cr_expect_str_eq(shell_ok("cd '%s' && grep -rl '^#include <clang-c/' analyzer base cli codegen "
                              "driver formats graph include lsp report runtime",
                              SOURCE_DIR)
                         .out,
                     "analyzer/c/parse/libclang.h\n");
}

Test(layers, every_folder_of_tests_has_a_row) {
    const char *prose = page_read("docs/contributing.md").prose;
    const char *table = strstr(prose, "| Folder in `tests/`");
    cr_assert(table);
    const char *folders = shell_ok("cd tests && dirname */CMakeLists.txt").out;
    for (const char *folder; (folder = take_line(&folders));)
        cr_expect(strstr(table, FORMAT("`%s/`", folder)), "the table has no row for %s", folder);
}
