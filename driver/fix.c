/* The analyzer has already tried each fix on its own graph. This finds out whether it also suits
 * the other graphs and files that share the code.
 *
 * It applies all the fixes at once, and checks every file again. If that removes diagnostics and
 * adds no error, the edits are kept and it repeats. Otherwise it goes on with one fix at a time. */
#include "driver/fix.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "report/source.h"

/* Each attempt checks every file. */
enum { MAX_ATTEMPTS = 32 };

/* One for each file, by however many names it is reached. */
typedef struct {
    const char *path;
    Bytes saved, current;
    int fixes;
} Document;

typedef struct {
    Document *document;
    size_t begin, end;
    const char *replacement;
    bool starts_fix;
    int order;
} Change;

typedef ARRAY(Change) Changes;

typedef struct {
    Arena *arena;
    const DriverOptions *options;
    ModelFiles *models;
    Map sources;
    ARRAY(Document *) documents;
    Map tried; /* the diagnostics whose fixes were tried alone, by place */
    int attempts;
} Fixer;

const Fix *fix_of(const Diagnostic *diagnostic) {
    for (int i = 0; i < diagnostic->fixes.count; i++)
        if (diagnostic->fixes.items[i].edits.count)
            return &diagnostic->fixes.items[i];
    return NULL;
}

/* No edit adds a line, so a diagnostic that stays has the same key. */
static const char *key_of(Arena *arena, int model, const Diagnostic *diagnostic) {
    const Location *place = &diagnostic->span.location;
    return arena_format(arena, "%d %s %s %d %s", model, diagnostic->code,
                        diagnostic->graph ? diagnostic->graph : "", place->line,
                        place->file ? path_absolute(arena, place->file) : "");
}

/* ---- Edits -------------------------------------------------------------------------------- */

static Document *find_document(Fixer *fixer, const char *path) {
    for (int i = 0; i < fixer->documents.count; i++)
        if (path_is_same_file(fixer->documents.items[i]->path, path))
            return fixer->documents.items[i];
    Document *document = NEW(fixer->arena, Document);
    document->path = path;
    document->saved = document->current = source_find(&fixer->sources, path);
    PUSH(fixer->arena, &fixer->documents, document);
    return document;
}

/* Edits that only touch collide too, so that an insertion which two graphs both offer is made
 * once. */
static bool collides(const Changes *changes, int count, Change change) {
    for (int i = 0; i < count; i++)
        if (changes->items[i].document == change.document &&
            changes->items[i].begin <= change.end && change.begin <= changes->items[i].end)
            return true;
    return false;
}

/* All of its edits, or none. */
static void add_fix(Fixer *fixer, const Fix *fix, Changes *changes) {
    int before = changes->count;
    for (int i = 0; i < fix->edits.count; i++) {
        const Span *span = &fix->edits.items[i].span;
        Change change = {span->path ? find_document(fixer, span->path) : NULL,
                         (size_t)span->begin,
                         (size_t)span->end,
                         fix->edits.items[i].replacement,
                         i == 0,
                         changes->count};
        if (!change.document || !change.document->current.length || change.begin > change.end ||
            change.end > change.document->current.length || collides(changes, before, change)) {
            changes->count = before;
            return;
        }
        PUSH(fixer->arena, changes, change);
    }
}

static int compare_changes(const void *a, const void *b) {
    const Change *first = a, *second = b;
    if (first->begin != second->begin)
        return first->begin < second->begin ? -1 : 1;
    return first->order - second->order;
}

static Document edited(Arena *arena, const Document *document, const Changes *sorted) {
    Document result = *document;
    Text text = {arena};
    size_t copied = 0;
    for (const Change *change = sorted->items; change < sorted->items + sorted->count; change++) {
        if (change->document != document || change->begin < copied)
            continue;
        text_append(&text, document->current.bytes + copied, change->begin - copied);
        text_put(&text, change->replacement);
        copied = change->end;
        result.fixes += change->starts_fix;
    }
    text_append(&text, document->current.bytes + copied, document->current.length - copied);
    result.current = (Bytes){text_string(&text), text.length};
    return result;
}

/* ---- Attempts ----------------------------------------------------------------------------- */

static bool is_worse(Arena *arena, const ModelFiles *before, const ModelFiles *after) {
    Map known = {arena};
    for (int model = 0; model < before->count; model++) {
        const Diagnostics *old = &before->items[model].analysis.diagnostics;
        const Diagnostics *new = &after->items[model].analysis.diagnostics;
        if (after->items[model].failure && !before->items[model].failure)
            return true;
        for (int i = 0; i < old->count; i++)
            map_put_string(&known, key_of(arena, model, &old->items[i]), &known);
        for (int i = 0; i < new->count; i++)
            if (new->items[i].severity == SEVERITY_ERROR &&
                !map_get_string(&known, key_of(arena, model, &new->items[i])))
                return true;
    }
    return false;
}

static int count_diagnostics(const ModelFiles *models, Severity severity) {
    int count = 0;
    for (const ModelFile *model = models->items; model < models->items + models->count; model++)
        for (int i = 0; i < model->analysis.diagnostics.count; i++)
            count += model->analysis.diagnostics.items[i].severity == severity;
    return count;
}

/* Without this test, an edit that changes nothing would be offered and made again and again. */
static bool is_better(const ModelFiles *before, const ModelFiles *after) {
    return count_diagnostics(after, SEVERITY_ERROR) < count_diagnostics(before, SEVERITY_ERROR) ||
           count_diagnostics(after, SEVERITY_WARNING) < count_diagnostics(before, SEVERITY_WARNING);
}

/* A model finds its unsaved text only under the path by which it is checked, so that is added
 * too. */
static void add_unsaved(const Fixer *fixer, const Document *document, UnsavedTexts *unsaved) {
    UnsavedText text = {document->path, document->current.bytes, document->current.length};
    PUSH(fixer->arena, unsaved, text);
    for (int i = 0; i < fixer->models->count; i++) {
        text.path = fixer->models->items[i].path;
        if (strcmp(text.path, document->path) != 0 && path_is_same_file(text.path, document->path))
            PUSH(fixer->arena, unsaved, text);
    }
}

static Status try_changes(Fixer *fixer, Changes *changes, bool *kept, Error *error) {
    Arena *arena = fixer->arena;
    *kept = false;
    if (!changes->count || fixer->attempts++ >= MAX_ATTEMPTS)
        return DTYPEC_OK;
    qsort(changes->items, (size_t)changes->count, sizeof(Change), compare_changes);
    Document *results = NEW_ARRAY(arena, Document, fixer->documents.count);
    UnsavedTexts unsaved = {0};
    for (int i = 0; i < fixer->documents.count; i++) {
        results[i] = edited(arena, fixer->documents.items[i], changes);
        if (results[i].current.length)
            add_unsaved(fixer, &results[i], &unsaved);
    }

    ModelFiles after = {0};
    for (int i = 0; i < fixer->models->count; i++)
        PUSH(arena, &after, fixer->models->items[i]);
    TRY(batch_check(arena, fixer->options, &unsaved, &after, error));
    if (is_worse(arena, fixer->models, &after) || !is_better(fixer->models, &after))
        return DTYPEC_OK;
    for (int i = 0; i < fixer->documents.count; i++)
        *fixer->documents.items[i] = results[i];
    *fixer->models = after;
    *kept = true;
    return DTYPEC_OK;
}

/* Collects the fixes that have not been tried alone: all of them, or with `alone` just the first,
 * which is then marked as tried. */
static Changes gather(Fixer *fixer, bool alone, int *fix_count) {
    Changes changes = {0};
    *fix_count = 0;
    for (int model = 0; model < fixer->models->count; model++) {
        const Diagnostics *diagnostics = &fixer->models->items[model].analysis.diagnostics;
        for (int i = 0; i < diagnostics->count && !(alone && changes.count); i++) {
            const Fix *fix = fix_of(&diagnostics->items[i]);
            const char *key = key_of(fixer->arena, model, &diagnostics->items[i]);
            if (!fix || map_get_string(&fixer->tried, key))
                continue;
            add_fix(fixer, fix, &changes);
            ++*fix_count;
            if (alone)
                map_put_string(&fixer->tried, key, fixer);
        }
    }
    return changes;
}

/* All at once for as long as that works, which picks up those that collided before. Then one at a
 * time. */
static Status try_all(Fixer *fixer, Error *error) {
    for (bool alone = false; fixer->attempts < MAX_ATTEMPTS;) {
        int fix_count;
        Changes changes = gather(fixer, alone, &fix_count);
        bool kept;
        TRY(try_changes(fixer, &changes, &kept, error));
        if (!changes.count || (!kept && !alone && fix_count == 1))
            break;
        alone |= !kept;
    }
    return DTYPEC_OK;
}

/* ---- Saving ------------------------------------------------------------------------------- */

static bool same_bytes(Bytes a, Bytes b) {
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

/* Replacing a file would get round its being read-only. */
static Status ensure_writable(Arena *arena, const Document *document, Error *error) {
    if (access(document->path, W_OK))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot write %s: %s", document->path, strerror(errno));
    if (!same_bytes(source_find(&(Map){arena}, document->path), document->saved))
        return FAIL(error, DTYPEC_IO_ERROR, "%s changed while it was checked; nothing was fixed",
                    document->path);
    return DTYPEC_OK;
}

static Status save(const Fixer *fixer, FixedFiles *saved, Error *error) {
    Document *const *documents = fixer->documents.items;
    for (int i = 0; i < fixer->documents.count; i++)
        if (!same_bytes(documents[i]->current, documents[i]->saved))
            TRY(ensure_writable(fixer->arena, documents[i], error));
    for (int i = 0; i < fixer->documents.count; i++) {
        if (same_bytes(documents[i]->current, documents[i]->saved))
            continue;
        TRY(file_write(fixer->arena, documents[i]->path, &documents[i]->current, 1, error));
        PUSH(fixer->arena, saved, (FixedFile){documents[i]->path, documents[i]->fixes});
    }
    return DTYPEC_OK;
}

Status fix_models(Arena *arena, const DriverOptions *options, ModelFiles *models, FixedFiles *saved,
                  Error *error) {
    ModelFiles fixed = *models;
    Fixer fixer = {arena, options, &fixed, {arena}, .tried = {arena}};
    TRY(try_all(&fixer, error));
    TRY(save(&fixer, saved, error));
    *models = fixed;
    return DTYPEC_OK;
}
