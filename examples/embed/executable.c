/* Runs the classifier as an executable: on the program's own tensors, with their own strides.
 *
 *     build/dtypec build examples/embed/classifier.c -o classifier.dtg
 *     build/examples/embed_executable classifier.dtg
 */
#include <stdio.h>
#include <stdlib.h>

#include <dtypec/executable.h>

#include "classifier.h"

enum { BATCH = 2 };

/* A column for each example, so the model's [batch, FEATURES] input is a transposed view. */
static float features[FEATURES][BATCH] = {{1, 0}, {0, 1}, {0, 0}, {0, 1}};
static float weight[CLASSES][FEATURES] = {{2, 0, 0, -1}, {0, 2, 0, 1}, {0, 0, 2, 0}};
static float bias[CLASSES] = {0, 0.5F, -0.5F};

/* By position: the inputs, and then the parameters. */
static const dtypec_view arguments[] = {
    {DT_F32, 2, {BATCH, FEATURES}, {1, BATCH}, features},
    {DT_F32, 2, {CLASSES, FEATURES}, {FEATURES, 1}, weight},
    {DT_F32, 1, {CLASSES}, {1}, bias},
};

static dtypec_status classify(dtypec_executable *executable, dtypec_error *error) {
    dtypec_view output = {DT_NO_DTYPE};
    dtypec_call call = {DTYPEC_CALL, arguments, 3, &output, 1};
    if (dtypec_executable_infer_outputs(executable, &call, error) ||
        dtypec_executable_prepare(executable, &call, &call.workspace_bytes, error))
        return error->status;

    int64_t count = output.shape[0] * output.shape[1];
    float *probabilities = output.data = malloc((size_t)count * sizeof(float));
    call.workspace = call.workspace_bytes ? malloc(call.workspace_bytes) : NULL;
    dtypec_status status = dtypec_executable_run(executable, &call, error); /* refuses a NULL */
    if (status == DTYPEC_OK)
        status = dtypec_executable_check(executable, &call, error);
    for (int64_t i = 0; status == DTYPEC_OK && i < count; i++)
        printf("  %.3f%s", probabilities[i], (i + 1) % CLASSES ? "" : "\n");
    free(call.workspace);
    free(probabilities);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: embed_executable classifier.dtg\n", stderr);
        return EXIT_FAILURE;
    }
    /* With these as examples, the kernels read the transposed input where it lies. */
    const dtypec_executable_options options = {
        DTYPEC_EXECUTABLE_OPTIONS, .device = DTYPEC_DEVICE_CPU, .example_arguments = arguments,
        .example_argument_count = 3};
    dtypec_model *model = NULL;
    dtypec_executable *executable = NULL;
    dtypec_error error;
    int failed = dtypec_model_load(argv[1], &model, &error) ||
                 dtypec_executable_create(model, &options, &executable, &error) ||
                 classify(executable, &error);
    if (failed)
        fprintf(stderr, "embed_executable: %s\n", error.message);
    dtypec_executable_free(executable);
    dtypec_model_free(model);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
