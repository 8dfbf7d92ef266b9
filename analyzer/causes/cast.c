#include "analyzer/causes/cast.h"

#include "analyzer/wording.h"

static void add_edits(Arena *arena, Fix *fix, const Span *operand, const char *dtype) {
    Span before = *operand, after = *operand;
    before.end = before.begin;
    after.begin = after.end;
    PUSH(arena, &fix->edits, (Edit){before, "dt_cast("});
    PUSH(arena, &fix->edits, (Edit){after, arena_format(arena, ", %s)", dtype)});
}

/* C for the dtype that is right in every configuration, or NULL. */
static const char *dtype_in_c(const Builder *builder, const Site *site, const Cast *cast) {
    const char *quoted = spelling_quote(builder->arena, cast->like.text);
    if (quoted && cast->like.text->is_pure)
        return word_dtype_of(builder->arena, site, quoted);
    return cast->like.edge && builder->is_configurable
               ? NULL
               : word_dtype(builder->arena, site, cast->dtype);
}

static void offer_in_c(const Builder *builder, Finding *finding, const Cast *cast) {
    Arena *arena = finding->arena;
    const CastOperand *operands = cast->operands.items;
    const char *dtype = dtype_in_c(builder, finding->site, cast);
    if (!dtype) {
        finding_fix(finding, "cast the %s to the dtype of the %s", operands[0].role,
                    cast->like.role)
            ->dtype = cast->dtype;
        return;
    }
    const char *quoted = spelling_quote(arena, operands[0].text);
    Fix *fix = finding_fix(finding, "cast the %s: %s", operands[0].role,
                           word_cast(arena, finding->site, quoted ? quoted : "...", dtype));
    fix->operand = quoted;
    fix->dtype = cast->dtype;
    bool is_editable = true;
    for (int i = 0; i < cast->operands.count; i++) {
        is_editable &= operands[i].text && operands[i].text->span;
        if (i)
            fix->message =
                arena_format(arena, "%s, and the %s likewise", fix->message, operands[i].role);
    }
    for (int i = 0; is_editable && i < cast->operands.count; i++)
        add_edits(arena, fix, operands[i].text->span, dtype);
}

static const Spelling *keep_text(Arena *arena, const Spelling *text) {
    const char *quoted = spelling_quote(arena, text);
    return quoted ? arena_copy(arena, &(Spelling){NULL, quoted, text->length}, sizeof *text) : NULL;
}

void offer_cast(Builder *builder, Finding *finding, const Cast *cast) {
    if (finding->site->dialect == DIALECT_C) {
        offer_in_c(builder, finding, cast);
        return;
    }
    Arena *arena = finding->arena;
    Cast *kept = NEW(arena, Cast);
    *kept = (Cast){.dtype = cast->dtype, .like = cast->like, .op = cast->op};
    kept->like.text = keep_text(arena, cast->like.text);
    for (int i = 0; i < cast->operands.count; i++) {
        CastOperand operand = cast->operands.items[i];
        operand.text = keep_text(arena, operand.text);
        PUSH(arena, &kept->operands, operand);
    }
    finding->cast = kept;
}
