#include "analyzer/typing/weights.h"

#include <string.h>

enum { MAX_NAME_BYTES = 200 };

const char *weights_stored_name(Arena *arena, const char *rule, const char *name) {
    if (!rule)
        return name;
    const char *equals = strchr(rule, '=');
    size_t old_length = equals ? (size_t)(equals - rule) : 0;
    if (strncmp(name, rule, old_length) != 0)
        return name;
    return arena_format(arena, "%s%s", equals ? equals + 1 : rule, name + old_length);
}

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    if (length > MAX_NAME_BYTES)
        return SIZE_MAX;
    size_t row[MAX_NAME_BYTES + 1];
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

/* How many bytes the names share at their ends, counting only whole parts between dots. */
static size_t shared_tail(const char *a, const char *b) {
    size_t a_length = strlen(a), b_length = strlen(b), shared = 0;
    for (size_t n = 1; n <= a_length && n <= b_length && a[a_length - n] == b[b_length - n]; n++)
        if ((n == a_length || a[a_length - n - 1] == '.') &&
            (n == b_length || b[b_length - n - 1] == '.'))
            shared = n;
    return shared;
}

static bool has_prefix_anywhere(const TensorFile *file, const char *name, size_t length) {
    for (int i = 0; i < file->tensors.count; i++)
        if (strncmp(file->tensors.items[i].tensor.name, name, length) == 0)
            return true;
    return false;
}

/* Looks for a name that has a prefix more or less, or whose first part alone is another. */
static bool suggest_prefix(Finding *finding, const TensorFile *file, const char *name) {
    const char *best = NULL;
    size_t longest = 0, length = strlen(name), first_part = strcspn(name, ".") + 1;
    bool starts_alike = has_prefix_anywhere(file, name, first_part);
    for (int i = 0; i < file->tensors.count; i++) {
        const char *stored = file->tensors.items[i].tensor.name;
        size_t shared = shared_tail(name, stored);
        bool is_renamed =
            !starts_alike && shared + first_part == length && strchr(name + first_part, '.');
        if (shared > longest && (shared == length || shared == strlen(stored) || is_renamed)) {
            longest = shared;
            best = stored;
        }
    }
    if (!best)
        return false;
    int old_length = (int)(length - longest), new_length = (int)(strlen(best) - longest);
    finding_fix(finding, "it has \"%s\": pass --weights-prefix %.*s%s%.*s", best, old_length, name,
                old_length ? "=" : "", new_length, best);
    return true;
}

static void suggest_name(Finding *finding, const TensorFile *file, const char *name) {
    const char *best = NULL;
    size_t least = strlen(name) / 3 + 1;
    for (int i = 0; i < file->tensors.count; i++) {
        const char *stored = file->tensors.items[i].tensor.name;
        size_t distance = edit_distance(name, stored);
        if (distance < least) {
            least = distance;
            best = stored;
        }
    }
    if (best)
        finding_fix(finding, "did you mean \"%s\"?", best);
}

/* Of the findings on one line only the first is shown, and the search is slow. */
static bool is_first_on_its_line(const Builder *builder, const Site *site) {
    for (int i = 0; i < builder->findings->all.count; i++) {
        const Finding *earlier = builder->findings->all.items[i];
        if (earlier->code == CODE_WEIGHT_MISSING && earlier->site->span == site->span)
            return false;
    }
    return true;
}

static const StoredTensor *find(Builder *builder, const TensorFile *file,
                                const Application *application) {
    const char *name = application->draft.attributes.name;
    const StoredTensor *stored = file ? tensor_file_find(file, name) : NULL;
    if (stored)
        return stored;
    if (!file) {
        finding_fix(
            report(builder->findings, CODE_WEIGHT_MISSING, application->site,
                   "dt_weight takes the type of \"%s\" from a checkpoint, but none was given",
                   name),
            "pass --weights PATH, or declare the type with dt_param");
        return NULL;
    }
    bool is_shown = is_first_on_its_line(builder, application->site);
    Finding *finding = report(builder->findings, CODE_WEIGHT_MISSING, application->site,
                              "%s has no tensor \"%s\"", file->path, name);
    finding->subject = arena_format(finding->arena, "%s", name);
    if (is_shown && !suggest_prefix(finding, file, name))
        suggest_name(finding, file, name);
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
        finding_fix(
            finding,
            "convert the tensor to %s, or take it as it is stored with dt_weight and cast it",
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
