/* A program that embeds the runtime. It links libdtypec alone, compiles the model's kernels once
 * at start-up, and runs batches of two sizes on them. Its next start finds them in the cache.
 *
 *     build/dtypec build examples/embed/classifier.c -o classifier.dtg
 *     build/examples/embed classifier.dtg
 */
#include <stdio.h>
#include <stdlib.h>

#include <dtypec/runtime.h>

#include "classifier.h"

/* A real program would name a safetensors file in dtypec_options.weights. */
static const float weight[CLASSES][FEATURES] = {{2, 0, 0, -1}, {0, 2, 0, 1}, {0, 0, 2, 0}};
static const float bias[CLASSES] = {0, 0.5F, -0.5F};

static const float features[][FEATURES] = {{1, 0, 0, 0}, {0, 1, 0, 1}, {0, 0, 2, 0}};

static dtypec_status start(const dtypec_model *model, dtypec_session **session,
                           dtypec_error *error) {
    const dtypec_tensor params[] = {
        {"weight", DT_F32, 2, {CLASSES, FEATURES}, weight},
        {"bias", DT_F32, 1, {CLASSES}, bias},
    };
    const dtypec_options options = {DTYPEC_OPTIONS, .params = params, .param_count = 2};
    return dtypec_session_create(model, &options, session, error);
}

static dtypec_status classify(dtypec_session *session, int batch, dtypec_error *error) {
    const dtypec_tensor input = {"features", DT_F32, 2, {batch, FEATURES}, features};
    dtypec_tensor output;
    dtypec_status status = dtypec_session_run(session, &input, 1, error);
    if (status == DTYPEC_OK)
        status = dtypec_session_output(session, "probabilities", &output, error);
    if (status != DTYPEC_OK)
        return status;

    printf("a batch of %d:\n", batch);
    const float *probabilities = output.data;
    for (int i = 0; i < batch * CLASSES; i++)
        printf("  %.3f%s", probabilities[i], (i + 1) % CLASSES ? "" : "\n");
    return DTYPEC_OK;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: embed classifier.dtg\n", stderr);
        return EXIT_FAILURE;
    }
    dtypec_model *model = NULL;
    dtypec_session *session = NULL;
    dtypec_error error;
    int failed = dtypec_model_load(argv[1], &model, &error) || start(model, &session, &error) ||
                 classify(session, 1, &error) || classify(session, 3, &error);
    if (failed) {
        fprintf(stderr, "embed: %s\n", error.message);
    } else {
        const dtypec_session_info *info = dtypec_session_describe(session);
        printf("compiled %d of %d kernels, for %s\n", info->kernels_compiled, info->kernels,
               info->device_name);
    }
    dtypec_session_free(session);
    dtypec_model_free(model);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
