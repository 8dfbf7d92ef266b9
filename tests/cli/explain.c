/* dtypec explain. The examples are cut from what it prints, and checked. */
#include <string.h>

#include "base/text.h"
#include "tests/cli/documents.h"

TestSuite(explain, .init = shell_enter);

static const char *const codes[] = {
#define CODE(enumerator, severity, name, summary) name,
#include "analyzer/codes.def"
};

Test(explain, every_broken_example_has_its_code_alone_and_every_fixed_one_is_clean) {
    Tensor weight = tensor_of(test_arena(), "encoder.weight", "f16[4, 8]");
    write_tensors("weights", &weight, 1);
    shell_ok("mkdir broken fixed");
    Text overrides = {test_arena()};
    for (int i = 0; i < COUNT_OF(codes); i++) {
        const char *text = shell_ok("dtypec explain %s | tee text", codes[i]).out;
        expect_no_match(strchr(text, '\n'), "^.{81}");
        shell_ok(
            "sed -n '/^Broken:/,/^Fixed:/s/^    //p' text >broken/%02d.c && "
            "sed -n '/^Fixed:/,$s/^    //p' text >fixed/%02d.c && grep -q DT_GRAPH fixed/%02d.c",
            i, i, i);
        if (strstr(text, "checked with --weights"))
            text_format(&overrides, "%s\"*/%02d.c\"", overrides.length ? ", " : "", i);
    }
    put_text(
        test_arena(), ".", "dtypec.json",
        FORMAT("{\"version\": 1, \"overrides\": [{\"files\": [%s], \"weights\": \"weights\"}]}",
               text_string(&overrides)));

    json_t *diagnostics = diagnostics_of(shell("dtypec check --format json broken"));
    cr_expect_eq(json_array_size(diagnostics), COUNT_OF(codes));
    for (int i = 0; i < COUNT_OF(codes); i++) {
        expect_member(diagnostics, FORMAT("%d/file", i), FORMAT("\"broken/%02d.c\"", i));
        expect_member(diagnostics, FORMAT("%d/code", i), FORMAT("\"%s\"", codes[i]));
    }
    cr_expect_str_eq(shell_ok("dtypec check fixed").err,
                     FORMAT("dtypec: checked %d files: 0 errors, 0 warnings\n", COUNT_OF(codes)));
}

Test(explain, lists_the_codes_and_suggests_one) {
    const char *list = shell_ok("dtypec explain").out;
    for (int i = 0; i < COUNT_OF(codes); i++)
        expect_match(list, FORMAT("^  %s +[a-zA-Z]", codes[i]));
    expect_match(shell_ok("dtypec explain '[index-dtype]'").out, "^index-dtype \\(error\\)");
    expect_refusal(shell("dtypec explain operand-missmatch"), "did you mean operand-mismatch\\?");
    expect_refusal(shell("dtypec explain c-error index-dtype"), "no use for index-dtype");
}
