/* Continues a prompt with llama.c, always taking the likeliest token. Tokens go in and come out
 * as numbers; README.md shows how to turn them into text.
 *
 *     build/dtypec build examples/llama.c --set dtype=bf16 --set all_logits=false -o llama.dtg
 *     build/examples/generate llama.dtg SmolLM2-135M 20 504 3575 282 4649 314
 */
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <dtypec/runtime.h>

/* The window grows in steps, so that most tokens run with the sizes of the one before: a GPU can
 * then replay its last run. The model's CAPACITY should be a multiple of this. */
enum { WINDOW_STEP = 64 };

enum { FIRST_TOKEN_ARGUMENT = 4 };

/* Adds `count` tokens to the `position` that the cache holds, and predicts the one after them. */
static dtypec_status predict(dtypec_session *session, const int64_t *tokens, int64_t count,
                             int64_t position, int64_t *next, dtypec_error *error) {
    const dtypec_tensor inputs[] = {
        {"input_ids", DT_I64, 2, {1, count}, tokens},
        {"position", DT_I64, 0, {0}, &position},
    };
    int64_t window = (position + count + WINDOW_STEP - 1) / WINDOW_STEP * WINDOW_STEP;
    dtypec_tensor ids;
    dtypec_status status = dtypec_session_set_size(session, "window", window, error);
    if (status == DTYPEC_OK)
        status = dtypec_session_run(session, inputs, 2, error);
    if (status == DTYPEC_OK)
        status = dtypec_session_output(session, "next_ids", &ids, error);
    if (status == DTYPEC_OK)
        *next = ((const int64_t *)ids.data)[ids.shape[1] - 1];
    return status;
}

static dtypec_status generate(dtypec_session *session, const int64_t *prompt, int64_t length,
                              int64_t wanted, dtypec_error *error) {
    int64_t token = 0;
    for (int64_t made = 0; made < wanted; made++) {
        dtypec_status status = made == 0
                                   ? predict(session, prompt, length, 0, &token, error)
                                   : predict(session, &token, 1, length + made - 1, &token, error);
        if (status != DTYPEC_OK)
            return status;
        printf("%" PRId64 "%c", token, made + 1 < wanted ? ' ' : '\n');
        fflush(stdout);
    }
    return DTYPEC_OK;
}

static bool parse_number(const char *text, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno == 0 && end != text && *end == '\0' && *number >= 0;
}

int main(int argc, char **argv) {
    int length = argc - FIRST_TOKEN_ARGUMENT;
    int64_t wanted = 0, *prompt = length > 0 ? calloc((size_t)length, sizeof *prompt) : NULL;
    bool understood = prompt && parse_number(argv[3], &wanted);
    for (int i = 0; understood && i < length; i++)
        understood = parse_number(argv[FIRST_TOKEN_ARGUMENT + i], &prompt[i]);
    if (!understood) {
        fputs("usage: generate llama.dtg WEIGHTS COUNT TOKEN...\n", stderr);
        free(prompt);
        return EXIT_FAILURE;
    }

    const dtypec_options options = {DTYPEC_OPTIONS, .weights = argv[2]};
    dtypec_model *model = NULL;
    dtypec_session *session = NULL;
    dtypec_error error;
    bool failed = dtypec_model_load(argv[1], &model, &error) ||
                  dtypec_session_create(model, &options, &session, &error) ||
                  generate(session, prompt, length, wanted, &error);
    if (failed)
        fprintf(stderr, "generate: %s\n", error.message);
    else
        fprintf(stderr, "generated on %s\n", dtypec_session_describe(session)->device_name);
    dtypec_session_free(session);
    dtypec_model_free(model);
    free(prompt);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
