/* Short ways to call the public builder from a test. */
#ifndef TESTS_BUILDER_CLIENT_H
#define TESTS_BUILDER_CLIENT_H

#include <criterion/criterion.h>
#include <dtypec/builder.h>

#include "tests/support/harness.h"

/* These free what they make when the test ends. */
dtypec_builder *new_builder(dt_rules rules);
dtypec_builder *new_builder_with(dtypec_builder_options options);
const dtypec_report *free_after_test(dtypec_report *report);
const dtypec_report *finish_and_report(dtypec_builder *builder);

dtypec_site site_on_line(dtypec_builder *builder, int line); /* of "model.c" */

typedef struct {
    dtypec_status status;
    dtypec_error error;
    dtypec_result results[2];
} Answer;

Answer ask(dtypec_builder *builder, int line, const char *op, const dtypec_argument *arguments,
           size_t count);
dtypec_value value_of(Answer answer); /* fails the test unless the op was accepted */

#define ARGUMENTS(...) \
    (const dtypec_argument[]){__VA_ARGS__}, COUNT_OF(((const dtypec_argument[]){__VA_ARGS__}))
#define ASK(builder, op, ...) ask(builder, __LINE__, op, ARGUMENTS(__VA_ARGS__))
#define APPLY(builder, op, ...) value_of(ASK(builder, op, __VA_ARGS__))
#define INPUT(builder, name, dtype, ...)                                  \
    APPLY(builder, "input", {DTYPEC_STRING(name)}, {DTYPEC_DTYPE(dtype)}, \
          {DTYPEC_SIZES(__VA_ARGS__)})

const char *result_text(dtypec_builder *builder, dtypec_result result); /* "f32[batch, 3]" */

#endif
