/* The tables of docs/ops.md are made from the op schema, and agree with model.h.
 *
 *     DTYPEC_UPDATE_DOCS=1 build/tests/cli/test_docs --filter 'op_table/is_current'
 *
 * writes them again. That every op runs on both back ends is tested in backends/agreement_test.c,
 * and for collectives in ranks/. */
#include <stdlib.h>
#include <string.h>

#include "graph/graph.h"
#include "graph/unsupported.h"
#include "tests/cli/markdown.h"

TestSuite(op_table, .init = shell_enter);

#define PAGE "docs/ops.md"
#define FAMILY(name) (1U << FAMILY_##name)

static const struct {
    const char *title;
    unsigned families;
} sections[] = {
    {"Sources and outputs", FAMILY(SOURCE) | FAMILY(SINK)},
    {"Elementwise", FAMILY(MAP) | FAMILY(ELEMENTWISE)},
    {"Reductions and ops along an axis", FAMILY(REDUCTION) | FAMILY(ALONG_AXIS)},
    {"Layers and losses", FAMILY(NORM) | FAMILY(CONTRACTION) | FAMILY(WINDOW) | FAMILY(LOSS)},
    {"Layout and indexing", FAMILY(VIEW) | FAMILY(ASSEMBLY) | FAMILY(GATHER) | FAMILY(SCATTER)},
    {"Collectives", FAMILY(COLLECTIVE)},
};

/* ---- Writing the tables -------------------------------------------------------------------- */

static void put_parameters(Text *text, const OpTraits *traits) {
    for (int i = 0; i < traits->parameter_count; i++) {
        const Parameter *parameter = &traits->parameters[i];
        bool is_tensor =
            parameter->kind == PARAMETER_TENSOR || parameter->kind == PARAMETER_TENSORS;
        text_format(text, is_tensor ? "%s**%s**%s" : "%s%s%s", i ? ", " : "", parameter->name,
                    parameter->optional ? "?" : "");
    }
}

static void put_results(Text *text, Op op) {
    int count = op_result_count(op);
    for (int i = 0; count > 1 && i < count; i++)
        text_format(text, "%s%s", i ? ", " : " → ", op_traits(op)->results[i].name);
}

/* By the product's own list of what cannot run, which is the same for every device. */
static bool runs(Op op) {
    const Node node = {op, DT_F32, .attributes.name = "name"}, *nodes[] = {&node};
    const Graph graph = {.nodes = {.items = nodes, .count = 1}}, *graphs[] = {&graph};
    return !unsupported_find(test_arena(), graphs, 1).count;
}

static void put_row(Text *text, Op op) {
    const OpTraits *traits = op_traits(op);
    const char *answer = runs(op) ? "yes" : "no";
    text_format(text, "| `dt_%s` | ", traits->name);
    put_parameters(text, traits);
    put_results(text, op);
    text_format(text, " | %s | %s | %s | %s |\n", op == OP_OPAQUE ? "no" : "yes", answer, answer,
                traits->composite ? "yes" : "");
}

static const char *tables(void) {
    Text text = {test_arena()};
    for (int i = 0; i < COUNT_OF(sections); i++) {
        text_format(&text, "\n## %s\n\n", sections[i].title);
        text_put(&text, "| Op | Parameters | Checks | Runs on CPU | Runs on CUDA | Composite |\n"
                        "| --- | --- | --- | --- | --- | --- |\n");
        for (Op op = 0; op < OP_COUNT; op++)
            if (!op_traits(op)->internal && sections[i].families >> op_traits(op)->family & 1)
                put_row(&text, op);
    }
    return text_string(&text);
}

Test(op_table, is_current) {
    const char *page = get_file(test_arena(), SOURCE_DIR "/" PAGE).bytes;
    const char *start = strstr(page, FORMAT("\n## %s\n", sections[0].title));
    cr_assert_not_null(start);
    if (getenv("DTYPEC_UPDATE_DOCS"))
        put_text(test_arena(), SOURCE_DIR, PAGE,
                 FORMAT("%.*s%s", (int)(start - page), page, tables()));
    else
        cr_expect(!strcmp(start, tables()), PAGE " is out of date: see " __FILE__);
    for (Op op = 0; op < OP_COUNT; op++)
        cr_expect(op_traits(op)->internal || strstr(tables(), FORMAT("`dt_%s`", op_name(op))),
                  "no section has %s", op_name(op));
}

/* ---- The schema against model.h ------------------------------------------------------------ */

/* "dt_tensor x, int axis" and "dt_tensor x; int axis;" both give " x axis". */
static const char *declared_names(const char *start, const char *end) {
    Text names = {test_arena()};
    for (const char *at = start; at <= end; at++) {
        if (at < end && *at != ',' && *at != ';')
            continue;
        const char *word = at;
        while (word > start && !strchr(" *(;", word[-1]))
            word--;
        if (word < at && !starts_with(word, "void)"))
            text_format(&names, " %.*s", (int)(at - word), word);
    }
    return text_string(&names);
}

/* The parameters of the op's function, or the members of the struct that it takes. */
static const char *parameters_in_header(const char *header, Op op) {
    const char *with_struct = strstr(header, FORMAT(" dt_%s_of(dt_", op_name(op)));
    if (!with_struct) {
        const char *list = strstr(header, FORMAT(" dt_%s(", op_name(op)));
        return list ? declared_names(strchr(list, '(') + 1, strchr(list, ')')) : " (no function)";
    }
    const char *type = strchr(with_struct, '(') + 1;
    const char *end = strstr(header, FORMAT("} %.*s;", (int)strcspn(type, " "), type)),
               *start = end;
    while (*start != '{')
        start--;
    return declared_names(start + 1, end);
}

Test(op_table, names_the_parameters_that_model_h_has) {
    const char *header =
        shell_ok("cc -E -P '-I" SOURCE_DIR "/include' '" SOURCE_DIR "/include/dtypec/model.h'").out;
    for (Op op = 0; op < OP_COUNT; op++) {
        const OpTraits *traits = op_traits(op);
        Text names = {test_arena()};
        for (int i = 0; i < traits->parameter_count; i++)
            text_format(&names, " %s", traits->parameters[i].name);
        const char *declared = parameters_in_header(header, op);
        cr_expect(traits->internal || !strcmp(declared, text_string(&names)),
                  "%s takes%s in model.h, and%s in ops.def", traits->name, declared,
                  text_string(&names));
    }
}
