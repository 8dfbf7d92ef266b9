/* One set of functions both writes and reads, so that the two directions cannot drift apart. */
#include "driver/serialization.h"

#include <string.h>

typedef struct {
    Text *output;      /* NULL when reading */
    const char *input; /* NULL when writing */
    Arena *arena;
} Serializer;

static void transfer_bytes(Serializer *serializer, void *bytes, size_t length) {
    if (serializer->input) {
        memcpy(bytes, serializer->input, length);
        serializer->input += length;
    } else {
        text_append(serializer->output, bytes, length);
    }
}

#define TRANSFER(serializer, scalar) transfer_bytes(serializer, &(scalar), sizeof(scalar))

#define TRANSFER_ALL(serializer, array, transfer_item)                                             \
    do {                                                                                           \
        TRANSFER(serializer, (array).count);                                                       \
        if (!(serializer)->output) {                                                               \
            (array).capacity = (array).count;                                                      \
            (array).items =                                                                        \
                arena_allocate((serializer)->arena, (size_t)(array).count, sizeof *(array).items); \
        }                                                                                          \
        for (int i = 0; i < (array).count; i++)                                                    \
            transfer_item(serializer, &(array).items[i]);                                          \
    } while (0)

static void transfer_string(Serializer *serializer, const char **string) {
    size_t size = serializer->output && *string ? strlen(*string) + 1 : 0;
    TRANSFER(serializer, size);
    if (!size)
        return;
    if (serializer->output) {
        text_append(serializer->output, *string, size);
    } else {
        *string = serializer->input;
        serializer->input += size;
    }
}

static void transfer_span(Serializer *serializer, Span *span) {
    transfer_string(serializer, &span->location.file);
    TRANSFER(serializer, span->location.line);
    TRANSFER(serializer, span->location.column);
    transfer_string(serializer, &span->path);
    TRANSFER(serializer, span->begin);
    TRANSFER(serializer, span->end);
}

static void transfer_setting(Serializer *serializer, Setting *setting) {
    transfer_string(serializer, &setting->name);
    transfer_string(serializer, &setting->value);
}

static void transfer_configuration(Serializer *serializer, Configuration *configuration) {
    TRANSFER_ALL(serializer, *configuration, transfer_setting);
}

static void transfer_label(Serializer *serializer, Label *label) {
    transfer_span(serializer, &label->span);
    transfer_string(serializer, &label->text);
}

static void transfer_note(Serializer *serializer, Note *note) {
    TRANSFER(serializer, note->kind);
    transfer_span(serializer, &note->span);
    transfer_string(serializer, &note->message);
}

static void transfer_edit(Serializer *serializer, Edit *edit) {
    transfer_span(serializer, &edit->span);
    transfer_string(serializer, &edit->replacement);
}

static void transfer_fix(Serializer *serializer, Fix *fix) {
    transfer_string(serializer, &fix->message);
    TRANSFER_ALL(serializer, fix->edits, transfer_edit);
}

static void transfer_diagnostic(Serializer *serializer, Diagnostic *diagnostic) {
    TRANSFER(serializer, diagnostic->severity);
    transfer_string(serializer, &diagnostic->code);
    transfer_string(serializer, &diagnostic->message);
    transfer_span(serializer, &diagnostic->span);
    transfer_string(serializer, &diagnostic->graph);
    TRANSFER_ALL(serializer, diagnostic->when, transfer_configuration);
    TRANSFER_ALL(serializer, diagnostic->unless, transfer_configuration);
    TRANSFER_ALL(serializer, diagnostic->labels, transfer_label);
    TRANSFER_ALL(serializer, diagnostic->notes, transfer_note);
    TRANSFER_ALL(serializer, diagnostic->fixes, transfer_fix);
    TRANSFER_ALL(serializer, diagnostic->remarks, transfer_string);
}

static void transfer_variant(Serializer *serializer, Variant *variant) {
    transfer_string(serializer, &variant->name);
    transfer_configuration(serializer, &variant->configuration);
    TRANSFER(serializer, variant->rank);
    TRANSFER(serializer, variant->failed);
}

static void transfer_analysis(Serializer *serializer, Analysis *analysis) {
    TRANSFER_ALL(serializer, analysis->diagnostics, transfer_diagnostic);
    TRANSFER_ALL(serializer, analysis->variants, transfer_variant);
    TRANSFER_ALL(serializer, analysis->unused_settings, transfer_string);
    TRANSFER_ALL(serializer, analysis->files, transfer_string);
}

void analysis_serialize(Text *serialized, const Analysis *analysis) {
    Analysis unchanged = *analysis;
    transfer_analysis(&(Serializer){serialized, NULL, serialized->arena}, &unchanged);
}

Analysis analysis_deserialize(Arena *arena, const char *serialized) {
    Analysis analysis = {0};
    transfer_analysis(&(Serializer){NULL, serialized, arena}, &analysis);
    return analysis;
}
