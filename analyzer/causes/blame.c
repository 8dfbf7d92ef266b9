#include "analyzer/causes/blame.h"

static const Weight *odd_weight(const Model *model, const Hints *hints, const Origin *origin) {
    const Weight *weight = hints_weight(hints, origin);
    bool is_odd = weight && weight->dtype != model->prevailing &&
                  model->weights.dtypes & dtype_set_of(model->prevailing);
    return is_odd ? weight : NULL;
}

Blame blame_of(const Model *model, const Hints *hints, const Finding *finding) {
    for (int i = 0; i < finding->suspects.count; i++) {
        const Suspect *suspect = &finding->suspects.items[i];
        if (suspect->edge->dtype == model->prevailing)
            continue;
        Blame blame = {suspect, edge_root(suspect->edge)};
        blame.weight = odd_weight(model, hints, blame.root);
        const char *path = blame.weight ? weight_submodule(&model->weights, blame.weight) : NULL;
        if (path && strcmp(path, blame.root->name) != 0)
            blame.submodule = path;
        return blame;
    }
    return (Blame){0};
}

void blame_odd_weight_first(const Model *model, const Hints *hints, Finding *error) {
    const Suspect *suspects = error->suspects.items;
    if (!error->suspects.count || suspects[0].note != 0 ||
        suspects[0].edge->dtype != model->prevailing)
        return;
    for (int i = 1; i < error->suspects.count; i++) {
        if (suspects[i].note < 0 || !odd_weight(model, hints, suspects[i].origin))
            continue;
        Note *notes = error->diagnostic.notes.items, cause = notes[suspects[i].note];
        notes[0].kind = NOTE_ORIGIN;
        memmove(notes + 1, notes, (size_t)suspects[i].note * sizeof *notes);
        cause.kind = NOTE_CAUSE;
        notes[0] = cause;
        return;
    }
}
