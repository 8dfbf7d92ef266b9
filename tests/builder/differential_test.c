/* The same random program, through the builder and as a model file, must give the same graph and
 * the same errors. */
#include <string.h>

#include "formats/dtg.h"
#include "tests/analyzer/checking.h"
#include "tests/builder/random_calls.h"

enum { FIRST_LINE = 3 }; /* after the include and the declarations */

static const dt_rules rule_sets[] = {DT_TORCH, DT_JAX, DT_PADDLE, DT_NUMPY, DT_STRICT};

/* A state must be declared before it is set, and a failed assertion ends a model file's run. */
static bool is_generated(Op op) {
    return !op_traits(op)->internal && op != OP_SET_STATE && op != OP_ASSERT;
}

static Text begin_model(const Generator *generator, dt_rules rules) {
    Text model = {test_arena()};
    text_format(&model, "DT_GRAPH(g, %s) { %.*s\n", rules_enumerator(rules),
                (int)generator->declarations.length, generator->declarations.bytes);
    return model;
}

static Analysis check_model(Text *model) {
    text_put(model, "}\n");
    return check_text(text_string(model),
                      (CheckOptions){.keep_graphs = true, .trust_fixes = true, .world_size = 1});
}

/* Adds the first of some random calls that is accepted. */
static bool add_valid_call(Generator *generator, Op op, Text *model) {
    enum { TRIES = 150 };
    for (int i = 0; i < TRIES; i++) {
        RandomCall call = random_call(generator, op);
        dtypec_result expected;
        if (dtypec_builder_preview(generator->builder, call.op, call.arguments, call.count,
                                   &expected, 1, NULL, NULL))
            continue;
        Answer answer = ask(generator->builder, 1, call.op, call.arguments, call.count);
        cr_assert(!answer.status, "%s: %s", call.text, answer.error.message);
        cr_assert_str_eq(result_text(generator->builder, answer.results[0]),
                         result_text(generator->builder, expected));
        int last = op_result_count(op) > 1;
        if (answer.results[last].value) {
            text_format(model, "dt_tensor v%d = ", generator->values.count);
            PUSH(test_arena(), &generator->values, answer.results[last].value);
        }
        text_format(model, "%s%s%s;\n", call.text, last ? "." : "",
                    last ? op_traits(op)->results[last].name : "");
        return true;
    }
    return false;
}

static Bytes without_locations(Graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++)
        ((Node *)graph->nodes.items[i])->location = (Location){0};
    return dtg_encode(test_arena(), graph);
}

Test(differential, a_valid_program_gives_the_model_files_graph) {
    bool was_accepted[OP_COUNT] = {0};
    for (int i = 0; i < COUNT_OF(rule_sets); i++) {
        Generator generator = generator_new(rule_sets[i], (uint64_t)i + 1);
        Text model = begin_model(&generator, rule_sets[i]);
        for (Op op = 0; op < OP_COUNT; op++)
            was_accepted[op] |= is_generated(op) && add_valid_call(&generator, op, &model);

        const void *bytes;
        size_t length;
        dtypec_error error;
        cr_assert(!dtypec_builder_finish(generator.builder, &error), "%s", error.message);
        cr_assert(!dtypec_builder_serialize(generator.builder, &bytes, &length, NULL));
        Analysis analysis = check_model(&model);
        cr_assert(analysis.variants.count == 1 && !analysis.variants.items[0].failed, "%s\n%s",
                  text_string(&model), describe_diagnostics(&analysis));
        Graph *built;
        cr_assert(!dtg_decode(test_arena(), (Bytes){bytes, length}, &built, NULL));
        Bytes found = without_locations(built);
        Bytes expected = without_locations(analysis.variants.items[0].graph);
        cr_expect(found.length == expected.length &&
                      !memcmp(found.bytes, expected.bytes, found.length),
                  "the graphs differ for\n%s", text_string(&model));
    }
    int missed = 0;
    for (Op op = 0; op < OP_COUNT; op++)
        missed += is_generated(op) && !was_accepted[op];
    cr_expect_lt(missed, OP_COUNT / 10, "no valid call was found for %d ops", missed);
}

/* "line 7: shape-mismatch", for each error in order. */
static const char *list_errors(const Analysis *analysis) {
    Text text = {test_arena()};
    for (int i = 0; i < analysis->diagnostics.count; i++) {
        const Diagnostic *diagnostic = &analysis->diagnostics.items[i];
        if (diagnostic->severity == SEVERITY_ERROR)
            text_format(&text, "line %d: %s\n", diagnostic->span.location.line, diagnostic->code);
    }
    return text_string(&text);
}

Test(differential, each_op_is_refused_as_in_a_model_file) {
    for (int i = 0; i < COUNT_OF(rule_sets); i++) {
        Generator generator = generator_new(rule_sets[i], (uint64_t)i + 100);
        Text model = begin_model(&generator, rule_sets[i]), errors = {test_arena()};
        int line = FIRST_LINE;
        for (Op op = 0; op < OP_COUNT; op++) {
            if (!is_generated(op))
                continue;
            RandomCall call = random_call(&generator, op);
            Answer answer = ask(generator.builder, line, call.op, call.arguments, call.count);
            cr_assert_neq(answer.status, DTYPEC_BAD_INPUT, "%s: %s", call.text,
                          answer.error.message);
            if (answer.status)
                text_format(&errors, "line %d: %s\n", line,
                            dtypec_builder_error_code(generator.builder));
            text_format(&model, "%s;\n", call.text);
            line++;
        }
        Analysis analysis = check_model(&model);
        cr_assert(errors.length);
        cr_expect(!strcmp(text_string(&errors), list_errors(&analysis)),
                  "%s\nthe builder has\n%s\nand the file has\n%s", text_string(&model),
                  text_string(&errors), list_errors(&analysis));
    }
}
