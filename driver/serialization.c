/* One walk over the analysis serves both ways, so that the two cannot drift apart. */
#include "driver/serialization.h"

#include <string.h>

typedef struct {
    Text *packed;     /* NULL when unpacking */
    const char *next; /* NULL when packing */
    Arena *arena;
} Parcel;

static void carry_bytes(Parcel *parcel, void *bytes, size_t length) {
    if (parcel->next) {
        memcpy(bytes, parcel->next, length);
        parcel->next += length;
    } else {
        text_append(parcel->packed, bytes, length);
    }
}

#define CARRY(parcel, scalar) carry_bytes(parcel, &(scalar), sizeof(scalar))

#define CARRY_ALL(parcel, array, carry_item)                                                   \
    do {                                                                                       \
        CARRY(parcel, (array).count);                                                          \
        if (!(parcel)->packed) {                                                               \
            (array).capacity = (array).count;                                                  \
            (array).items =                                                                    \
                arena_allocate((parcel)->arena, (size_t)(array).count, sizeof *(array).items); \
        }                                                                                      \
        for (int i = 0; i < (array).count; i++)                                                \
            carry_item(parcel, &(array).items[i]);                                             \
    } while (0)

static void carry_string(Parcel *parcel, const char **string) {
    size_t size = parcel->packed && *string ? strlen(*string) + 1 : 0;
    CARRY(parcel, size);
    if (!size)
        return;
    if (parcel->packed) {
        text_append(parcel->packed, *string, size);
    } else {
        *string = parcel->next;
        parcel->next += size;
    }
}

static void carry_span(Parcel *parcel, Span *span) {
    carry_string(parcel, &span->location.file);
    CARRY(parcel, span->location.line);
    CARRY(parcel, span->location.column);
    carry_string(parcel, &span->path);
    CARRY(parcel, span->begin);
    CARRY(parcel, span->end);
}

static void carry_setting(Parcel *parcel, Setting *setting) {
    carry_string(parcel, &setting->name);
    carry_string(parcel, &setting->value);
}

static void carry_configuration(Parcel *parcel, Configuration *configuration) {
    CARRY_ALL(parcel, *configuration, carry_setting);
}

static void carry_label(Parcel *parcel, Label *label) {
    carry_span(parcel, &label->span);
    carry_string(parcel, &label->text);
}

static void carry_note(Parcel *parcel, Note *note) {
    CARRY(parcel, note->kind);
    carry_span(parcel, &note->span);
    carry_string(parcel, &note->message);
}

static void carry_edit(Parcel *parcel, Edit *edit) {
    carry_span(parcel, &edit->span);
    carry_string(parcel, &edit->replacement);
}

static void carry_fix(Parcel *parcel, Fix *fix) {
    carry_string(parcel, &fix->message);
    CARRY_ALL(parcel, fix->edits, carry_edit);
}

static void carry_diagnostic(Parcel *parcel, Diagnostic *diagnostic) {
    CARRY(parcel, diagnostic->severity);
    carry_string(parcel, &diagnostic->code);
    carry_string(parcel, &diagnostic->message);
    carry_span(parcel, &diagnostic->span);
    carry_string(parcel, &diagnostic->graph);
    CARRY_ALL(parcel, diagnostic->when, carry_configuration);
    CARRY_ALL(parcel, diagnostic->unless, carry_configuration);
    CARRY_ALL(parcel, diagnostic->labels, carry_label);
    CARRY_ALL(parcel, diagnostic->notes, carry_note);
    CARRY_ALL(parcel, diagnostic->fixes, carry_fix);
    CARRY_ALL(parcel, diagnostic->remarks, carry_string);
}

static void carry_variant(Parcel *parcel, Variant *variant) {
    carry_string(parcel, &variant->name);
    carry_configuration(parcel, &variant->configuration);
    CARRY(parcel, variant->rank);
    CARRY(parcel, variant->failed);
}

static void carry_analysis(Parcel *parcel, Analysis *analysis) {
    CARRY_ALL(parcel, analysis->diagnostics, carry_diagnostic);
    CARRY_ALL(parcel, analysis->variants, carry_variant);
    CARRY_ALL(parcel, analysis->unused_settings, carry_string);
    CARRY_ALL(parcel, analysis->files, carry_string);
}

void parcel_pack(Text *parcel, const Analysis *analysis) {
    Analysis unchanged = *analysis;
    carry_analysis(&(Parcel){parcel, NULL, parcel->arena}, &unchanged);
}

Analysis parcel_unpack(Arena *arena, const char *parcel) {
    Analysis analysis = {0};
    carry_analysis(&(Parcel){NULL, parcel, arena}, &analysis);
    return analysis;
}
