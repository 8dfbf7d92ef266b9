/* Builds, checks and runs softmax(2 * x) with no model file. See docs/builder.md. */
#include <stdio.h>
#include <stdlib.h>

#include <dtypec/builder.h>

static dtypec_builder *builder;
static dtypec_error error;

static void check(dtypec_status status) {
    if (status) {
        (void)fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

/* A refused op is no reason to stop: dtypec_builder_finish gives the first error, with its line. */
static dtypec_value apply(dtypec_location here, const char *op, dtypec_argument *list, size_t n) {
    dtypec_site site;
    dtypec_result result;
    check(dtypec_builder_site(builder, &here, &site, &error));
    dtypec_status status = dtypec_builder_apply(builder, site, op, list, n, &result, 1, &error);
    check(status == DTYPEC_BAD_MODEL ? DTYPEC_OK : status);
    return result.value;
}

#define APPLY(op, ...)                                                          \
    apply((dtypec_location){DTYPEC_HERE}, op, (dtypec_argument[]){__VA_ARGS__}, \
          sizeof((dtypec_argument[]){__VA_ARGS__}) / sizeof(dtypec_argument))

int main(void) {
    dtypec_size batch;
    check(dtypec_builder_create(NULL, &builder, &error));
    check(dtypec_builder_dim(builder, "batch", 1, INT64_MAX, &batch, &error));
    dtypec_value x =
        APPLY("input", {DTYPEC_STRING("x")}, {DTYPEC_DTYPE(DT_F32)}, {DTYPEC_SIZES(batch, 3)});
    x = APPLY("mul", {DTYPEC_VALUE(x)}, {DTYPEC_REAL(2)});
    x = APPLY("softmax", {DTYPEC_VALUE(x)}, {DTYPEC_INTEGER(-1), .name = "axis"});
    APPLY("output", {DTYPEC_STRING("y")}, {DTYPEC_VALUE(x)});
    check(dtypec_builder_finish(builder, &error));

    dtypec_model *model;
    dtypec_session *session;
    dtypec_tensor input = {"x", DT_F32, 2, {2, 3}, (float[]){0, 0, 0, 1, 2, 3}}, y;
    check(dtypec_builder_model(builder, &model, &error));
    check(dtypec_session_create(model, NULL, &session, &error));
    check(dtypec_session_run(session, &input, 1, &error));
    check(dtypec_session_output(session, "y", &y, &error));
    for (int i = 0; i < y.shape[0] * y.shape[1]; i++)
        printf("%.4f%c", ((const float *)y.data)[i], i % 3 == 2 ? '\n' : ' ');

    dtypec_session_free(session);
    dtypec_model_free(model);
    dtypec_builder_free(builder);
    return EXIT_SUCCESS;
}
