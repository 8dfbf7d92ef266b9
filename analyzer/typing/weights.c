#include "analyzer/typing/weights.h"

#include <string.h>

enum { LONGEST_NAME = 200, MOST_SUGGESTIONS = 16 };

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    if (length > LONGEST_NAME)
        return SIZE_MAX;
    size_t row[LONGEST_NAME + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            size_t moved = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = replaced < moved ? replaced : moved;
        }
    }
    return row[length];
}

/* Whether `longer` is `shorter` after a prefix such as "model.". */
static bool adds_prefix(const char *longer, const char *shorter) {
    size_t length = strlen(longer), tail = strlen(shorter);
    return length > tail && longer[length - tail - 1] == '.' &&
           strcmp(longer + length - tail, shorter) == 0;
}

static const char *closest_name(const TensorFile *file, const char *name) {
    const char *best = NULL;
    size_t least = strlen(name) / 3 + 1;
    for (int i = 0; i < file->tensors.count; i++) {
        const char *stored = file->tensors.items[i].tensor.name;
        if (adds_prefix(stored, name) || adds_prefix(name, stored))
            return stored;
        size_t distance = edit_distance(name, stored);
        if (distance < least) {
            least = distance;
            best = stored;
        }
    }
    return best;
}

/* The search costs too much to repeat for every tensor of a checkpoint that is the wrong one. */
static bool deserves_suggestion(const Builder *builder, const Site *site) {
    int met = 0;
    for (int i = 0; i < builder->findings->all.count && met < MOST_SUGGESTIONS; i++) {
        const Finding *earlier = builder->findings->all.items[i];
        met += earlier->code == CODE_WEIGHT_MISSING && earlier->site->tree == site->tree;
    }
    return met < MOST_SUGGESTIONS;
}

static const StoredTensor *find(Builder *builder, const TensorFile *file,
                                const Application *application) {
    const char *name = application->draft.attributes.name;
    const StoredTensor *stored = tensor_file_find(file, name);
    if (stored)
        return stored;
    const char *closest = deserves_suggestion(builder, application->site) ? closest_name(file, name) : NULL;
    Finding *finding = report(builder->findings, CODE_WEIGHT_MISSING, application->site,
                              "%s has no tensor \"%s\"", file->path, name);
    finding->subject = arena_format(finding->arena, "%s", name);
    if (closest)
        finding_fix(finding, "did you mean \"%s\"?", closest);
    return NULL;
}

static Shape stored_shape(SizePool *sizes, const Tensor *tensor) {
    Shape shape = {tensor->rank};
    for (int i = 0; i < tensor->rank; i++)
        shape.sizes[i] = size_constant(sizes, tensor->shape[i]);
    return shape;
}

void weights_verify(Builder *builder, const TensorFile *file, const Application *application) {
    const StoredTensor *stored = find(builder, file, application);
    if (!stored)
        return;
    const Tensor *tensor = &stored->tensor;
    const Node *draft = &application->draft;
    Shape shape = tensor->dtype ? stored_shape(builder->sizes, tensor) : (Shape){0};
    bool shapes_agree = shapes_may_agree(builder->sizes, &shape, &draft->shape);
    if (tensor->dtype == application->requested && shapes_agree)
        return;
    Finding *finding =
        report(builder->findings, CODE_WEIGHT_MISMATCH, application->site,
               "the parameter \"%s\" is declared as %s, but is %s in %s", tensor->name,
               type_string(builder->arena, application->requested, &draft->shape),
               tensor->dtype ? tensor_type_string(builder->arena, tensor) : stored->stored_type,
               stored->path);
    finding->subject = tensor->name;
    if (tensor->dtype && shapes_agree)
        finding_fix(finding, "convert the tensor to %s, or take it as it is stored with dt_weight and cast it",
                    dtype_name(application->requested));
}

bool weights_look_up(Builder *builder, const TensorFile *file, Application *application) {
    const StoredTensor *stored = find(builder, file, application);
    if (!stored)
        return false;
    if (!stored->tensor.dtype) {
        Finding *finding = report(builder->findings, CODE_WEIGHT_MISMATCH, application->site,
                                  "\"%s\" is %s in %s, which the model language has no type for",
                                  stored->tensor.name, stored->stored_type, stored->path);
        finding->subject = stored->tensor.name;
        return false;
    }
    application->requested = stored->tensor.dtype;
    application->draft.shape = stored_shape(builder->sizes, &stored->tensor);
    application->from_checkpoint = true;
    return true;
}
