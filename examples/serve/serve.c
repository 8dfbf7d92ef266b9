/* Serves the graph that export_embedder.py writes. It needs neither Python nor PyTorch.
 *
 * Each line of the standard input is a text's tokens, as numbers, and an empty line ends a batch.
 * A line is printed with each text's embedding. No batch size or length compiles anything.
 *
 *     echo 101 1037 4937 102 | build/examples/serve embedder.dtg embedder.weights.safetensors
 */
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dtypec/runtime.h>

enum { MAX_TEXTS = 256, MAX_TOKENS = 512, MAX_LINE = 16 * MAX_TOKENS };

typedef struct {
    int64_t count, longest;
    int64_t lengths[MAX_TEXTS], tokens[MAX_TEXTS][MAX_TOKENS];
    /* Both are [count, longest], padded on the right. */
    int64_t ids[MAX_TEXTS * MAX_TOKENS], mask[MAX_TEXTS * MAX_TOKENS];
} Batch;

/* The number of tokens, or -1 if the line has too many or has anything else. */
static int64_t parse_tokens(const char *line, int64_t *tokens) {
    for (int64_t count = 0;; count++) {
        while (isspace((unsigned char)*line))
            line++;
        if (!*line || count == MAX_TOKENS)
            return *line ? -1 : count;
        char *end;
        errno = 0;
        tokens[count] = strtoll(line, &end, 10);
        if (errno || end == line)
            return -1;
        line = end;
    }
}

/* Leaves the batch empty at the end of the input. */
static bool read_batch(Batch *batch) {
    char line[MAX_LINE];
    batch->count = batch->longest = 0;
    while (batch->count < MAX_TEXTS && fgets(line, sizeof line, stdin)) {
        bool is_whole = strchr(line, '\n') || feof(stdin);
        int64_t length = is_whole ? parse_tokens(line, batch->tokens[batch->count]) : -1;
        if (length < 0 || (!length && batch->count))
            return length == 0;
        if (length)
            batch->lengths[batch->count++] = length;
        if (length > batch->longest)
            batch->longest = length;
    }
    return !ferror(stdin);
}

static dtypec_status embed(dtypec_session *session, Batch *batch, dtypec_tensor *embeddings,
                           dtypec_error *error) {
    for (int64_t i = 0; i < batch->count * batch->longest; i++) {
        int64_t row = i / batch->longest, column = i % batch->longest;
        batch->mask[i] = column < batch->lengths[row];
        batch->ids[i] = batch->mask[i] ? batch->tokens[row][column] : 0;
    }
    const dtypec_tensor inputs[] = {
        {"input_ids", DT_I64, 2, {batch->count, batch->longest}, batch->ids},
        {"attention_mask", DT_I64, 2, {batch->count, batch->longest}, batch->mask},
    };
    dtypec_status status = dtypec_session_run(session, inputs, 2, error);
    return status ? status : dtypec_session_output(session, "output", embeddings, error);
}

/* Returns what went wrong, or NULL. */
static const char *serve(dtypec_session *session, dtypec_error *error) {
    static Batch batch;
    while (read_batch(&batch)) {
        dtypec_tensor embeddings;
        if (!batch.count)
            return NULL;
        if (embed(session, &batch, &embeddings, error))
            return error->message;
        if (embeddings.dtype != DT_F32 || embeddings.rank != 2)
            return "the output is not a matrix of f32";
        int64_t width = embeddings.shape[1];
        for (int64_t i = 0; i < embeddings.shape[0] * width; i++)
            printf("%.7g%c", ((const float *)embeddings.data)[i], (i + 1) % width ? ' ' : '\n');
        fflush(stdout);
    }
    return "a line must be at most 512 numbers";
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: serve MODEL.dtg WEIGHTS <TOKENS\n", stderr);
        return EXIT_FAILURE;
    }
    const dtypec_options options = {DTYPEC_OPTIONS, .weights = argv[2]};
    dtypec_model *model = NULL;
    dtypec_session *session = NULL;
    dtypec_error error;
    bool failed = dtypec_model_load(argv[1], &model, &error) ||
                  dtypec_session_create(model, &options, &session, &error);
    const char *problem = failed ? error.message : serve(session, &error);
    if (problem)
        fprintf(stderr, "serve: %s\n", problem);
    dtypec_session_free(session);
    dtypec_model_free(model);
    return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}
