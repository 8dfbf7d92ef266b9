/* Runs the graph that dtypec_add_model built into this program. */
#include <stdio.h>
#include <stdlib.h>

#include <dtypec/runtime.h>

#include "scorer_dtg.h"
#include "sizes.h"

static const float weight[CLASSES][FEATURES] = {{1, 0, 2, 0}, {0, -1, 0, 0.5F}};
static const float mean[FEATURES] = {1, 2, 3, 4};
static const uint8_t counts[FEATURES] = {3, 5, 7, 9};

int main(void) {
    const dtypec_tensor params[] = {
        {"weight", DT_F32, 2, {CLASSES, FEATURES}, weight},
        {"mean", DT_F32, 1, {FEATURES}, mean},
    };
    const dtypec_options options = {DTYPEC_OPTIONS, .params = params, .param_count = 2};
    const dtypec_tensor input = {"counts", DT_U8, 2, {1, FEATURES}, counts};

    dtypec_model *model = NULL;
    dtypec_session *session = NULL;
    dtypec_tensor output;
    dtypec_error error;
    int failed = dtypec_model_parse(scorer_dtg, scorer_dtg_size, &model, &error) ||
                 dtypec_session_create(model, &options, &session, &error) ||
                 dtypec_session_run(session, &input, 1, &error) ||
                 dtypec_session_output(session, "scores", &output, &error);
    if (failed) {
        fprintf(stderr, "score: %s\n", error.message);
    } else {
        const float *scores = output.data;
        printf("scores: %g %g\n", scores[0], scores[1]);
    }
    dtypec_session_free(session);
    dtypec_model_free(model);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
