#include "analyzer/control/mismatch.h"

#include "analyzer/control/branch.h"
#include "analyzer/typing/lineage.h"
#include "analyzer/wording.h"

static bool has_two_tensors(const Mismatch *mismatch) {
    return mismatch->tensors[0] && mismatch->tensors[1];
}

static bool shapes_agree(const Builder *builder, const Mismatch *mismatch) {
    return has_two_tensors(mismatch) &&
           shapes_may_agree(builder->sizes, edge_shape(mismatch->tensors[0]),
                            edge_shape(mismatch->tensors[1]));
}

static const char *describe_side(Builder *builder, const Mismatch *mismatch, int side) {
    const Edge *edge = mismatch->tensors[side];
    if (!edge)
        return mismatch->others[side];
    DType dtype = settled_dtype(builder, edge);
    return shapes_agree(builder, mismatch) ? dtype_name(dtype)
                                           : type_string(builder->arena, dtype, edge_shape(edge));
}

static const char *describe_sides(Builder *builder, JoinKind kind, const Mismatch *mismatch) {
    const char *format = kind == JOIN_OF_TRIPS  ? "%s on entry, but %s after a trip"
                         : kind == JOIN_OF_ARMS ? "%s if the condition holds, but %s if not"
                                                : "%s on one path, but %s on another";
    return arena_format(builder->arena, format, describe_side(builder, mismatch, 0),
                        describe_side(builder, mismatch, 1));
}

/* The values that disagree in the same way. */
typedef struct {
    const char *sides;
    Strings subjects;
} Clause;

/* "`a` and `b` are f16 if the condition holds, but f32 if not; `c` is ..." */
static const char *list_mismatches(Builder *builder, JoinKind kind, const Mismatch *mismatches,
                                   int count) {
    Arena *arena = builder->arena;
    Map by_sides = {arena};
    ARRAY(Clause *) clauses = {0};
    for (int i = 0; i < count; i++) {
        const char *sides = describe_sides(builder, kind, &mismatches[i]);
        Clause *clause = map_get_string(&by_sides, sides);
        if (!clause) {
            clause = arena_copy(arena, &(Clause){sides}, sizeof(Clause));
            map_put_string(&by_sides, sides, clause);
            PUSH(arena, &clauses, clause);
        }
        PUSH(arena, &clause->subjects, mismatches[i].subject);
    }
    Text text = {arena};
    for (int i = 0; i < clauses.count; i++) {
        Strings subjects = clauses.items[i]->subjects;
        text_put(&text, i ? "; " : "");
        for (int j = 0; j < subjects.count; j++) {
            text_put(&text, !j ? "" : j + 1 < subjects.count ? ", " : " and ");
            text_put(&text, subjects.items[j]);
        }
        text_format(&text, " %s %s", subjects.count == 1 ? "is" : "are", clauses.items[i]->sides);
    }
    return text_string(&text);
}

static void offer_fix(const Builder *builder, Finding *finding, bool is_loop,
                      const Mismatch *mismatch) {
    if (shapes_agree(builder, mismatch) && is_loop)
        finding_fix(finding, "end the body with the dtypes that it began with, or enter the loop "
                             "with those that it ends with");
    else if (shapes_agree(builder, mismatch))
        finding_fix(finding, "%s", advice(finding->site, ADVICE_MATCH_PATHS));
    else if (has_two_tensors(mismatch) && is_loop)
        finding_fix(finding, "%s", advice(finding->site, ADVICE_PREALLOCATE));
}

Finding *report_mismatches(Builder *builder, const Site *join, JoinKind kind,
                           const Mismatch *mismatches, int count) {
    const char *list = list_mismatches(builder, kind, mismatches, count);
    Finding *finding = kind == JOIN_OF_TRIPS
                           ? report(builder->findings, CODE_LOOP_MISMATCH, join,
                                    "this run-time loop changes what it carries: %s", list)
                           : report(builder->findings, CODE_BRANCH_MISMATCH, join,
                                    "the paths of this run-time branch disagree: %s", list);
    for (int i = 0; i < count; i++) {
        const Edge *const *sides = mismatches[i].tensors;
        if (has_two_tensors(&mismatches[i]) && sides[0]->dtype != sides[1]->dtype)
            explain_dtypes(builder, finding, (const Edge *[]){sides[1], sides[0]}, 2);
    }
    offer_fix(builder, finding, kind == JOIN_OF_TRIPS, &mismatches[0]);
    return finding;
}

void check_autocast_at_join(Builder *builder, const Site *join, bool is_loop, const Region *a,
                            const Region *b) {
    while (a && b && a != b && a->dtype == b->dtype) {
        a = a->outer;
        b = b->outer;
    }
    if (a == b)
        return;
    Finding *finding =
        report(builder->findings, is_loop ? CODE_LOOP_MISMATCH : CODE_BRANCH_MISMATCH, join,
               "whether autocast is on after this depends on the run");
    finding_note(finding, NOTE_CAUSE, (a ? a : b)->site, "this region ends on one path only");
}
