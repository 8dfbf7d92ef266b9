#include "analyzer/typing/lineage.h"

#include <string.h>

#include "analyzer/causes/hints.h"
#include "analyzer/wording.h"

/* bool, integer, float, complex */
static int category(DType dtype) {
    Kind kind = dtype_traits(dtype)->kind;
    return kind == KIND_SIGNED ? KIND_UNSIGNED : (int)kind;
}

bool is_wider_float(DType wide, DType narrow) {
    return dtype_is_float(wide) && dtype_is_float(narrow) &&
           dtype_bytes(wide) > dtype_bytes(narrow);
}

static bool is_above(DType high, DType low) {
    return category(high) != category(low) ? category(high) > category(low)
                                           : dtype_bytes(high) > dtype_bytes(low);
}

static const Promotion *earlier(const Promotion *a, const Promotion *b) {
    return a && (!b || a->order <= b->order) ? a : b;
}

Lineage lineage_join(Lineage a, Lineage b) {
    if (!a.nearest || !b.nearest)
        return a.nearest ? a : b;
    Lineage joined = b.distance < a.distance ? b : a;
    joined.trunk = a.trunk;
    joined.root = a.root ? a.root : a.nearest;
    joined.needs_precision = a.needs_precision;
    joined.deliberate = a.deliberate || b.deliberate;
    joined.accumulated = a.accumulated || b.accumulated;
    joined.promotion = earlier(a.promotion, b.promotion);
    joined.widening = earlier(a.widening, b.widening);
    return joined;
}

static Lineage begin_at(Builder *builder, Origin origin) {
    const Origin *kept = arena_copy(builder->arena, &origin, sizeof origin);
    return (Lineage){kept, 0, kept, .deliberate = origin.deliberate};
}

static bool is_autocast(const Application *application) {
    for (int i = 0; i < application->draft.operand_count; i++)
        if (application->conversions[i].by_autocast)
            return true;
    return false;
}

/* The tensor operand that was promoted, a float before any other; or -1. */
static int find_promoted(const Application *application, DType result) {
    int found = -1;
    for (int i = 0; i < application->draft.operand_count; i++) {
        const Edge *operand = application->operands[i];
        Conversion conversion = application->conversions[i];
        if (!is_value_operand(application, i) || !operand->wire || operand->weak ||
            conversion.dtype == operand->dtype ||
            !(conversion.by_autocast || is_above(result, operand->dtype)))
            continue;
        if (found < 0 || (dtype_is_float(operand->dtype) &&
                          !dtype_is_float(application->operands[found]->dtype)))
            found = i;
    }
    return found;
}

/* The operand that has the result's dtype, or else a literal that called for it; or -1. */
static int find_winner(const Application *application, DType from, DType result) {
    int found = -1;
    for (int i = application->draft.operand_count - 1; i >= 0; i--) {
        const Edge *operand = application->operands[i];
        if (is_value_operand(application, i) &&
            (operand->wire ? operand->dtype == result : category(operand->dtype) > category(from)))
            found = i;
    }
    return found;
}

static const Promotion *find_promotion(Builder *builder, const Application *application,
                                       const Edge *result) {
    int index = find_promoted(application, result->dtype);
    if (index < 0)
        return NULL;
    const Edge *promoted = application->operands[index];
    int winner = find_winner(application, promoted->dtype, result->dtype);
    Promotion promotion = {
        .site = application->site,
        .op = application->draft.op,
        .from = promoted->dtype,
        .to = result->dtype,
        .by_autocast = application->conversions[index].by_autocast,
        .promoted = promoted,
        .winner = winner < 0 ? NULL : application->operands[winner],
        .winner_text = winner < 0 ? NULL : application->texts[winner],
        .order = result->wire->node->id,
    };
    const Promotion *kept = arena_copy(builder->arena, &promotion, sizeof promotion);
    Hints *hints = builder->findings->hints;
    if (hints)
        PUSH(hints->arena, &hints->promotions, kept);
    return kept;
}

/* A widening is taken to be meant if the user cast either operand. For f64, only a cast of the wide
 * one counts, since nobody casts to f32 in order to get f64. A widening by an accumulator is meant
 * too, except in a matrix product, which would lose its fast kernels. */
static bool is_unintended_widening(const Promotion *promotion, const Lineage *result) {
    if (!is_wider_float(promotion->to, promotion->from) || result->deliberate)
        return false;
    if (promotion->to == DT_F64)
        return true;
    if (result->accumulated && op_traits(promotion->op)->family != FAMILY_CONTRACTION)
        return false;
    return !promotion->promoted->lineage.deliberate;
}

/* Traced code is full of casts that do nothing in this configuration. As origins they would hide
 * the real one, though they still show that the dtype is meant. */
static bool is_idle_cast(const Application *application, const Edge *result) {
    const Edge *operand = application->draft.op == OP_CAST ? application->operands[0] : NULL;
    return application->site->dialect != DIALECT_C && operand && operand->wire && !operand->weak &&
           operand->dtype == result->dtype;
}

/* Inside one kernel, such as `relu`, a tracer casts a number to the dtype of the tensor that it
 * meets. The user did not choose that dtype. */
static bool settles_literal(const Application *application) {
    const Edge *operand = application->draft.op == OP_CAST ? application->operands[0] : NULL;
    return operand && application->site->is_formula && (!operand->wire || operand->weak);
}

/* In traced code, a table such as `arange(n) * rates` is meant to be a float. What went wrong is
 * that it then widened a narrower one. */
static bool overshadows(const Promotion *own, const Promotion *inherited) {
    return own && inherited && own->site->dialect != DIALECT_C && !own->by_autocast &&
           is_wider_float(own->to, own->from) && !dtype_is_float(inherited->from) &&
           inherited->winner && inherited->winner->wire;
}

static Lineage follow_operands(Builder *builder, const Application *application,
                               const Edge *result) {
    const Node *draft = &application->draft;
    const OpTraits *traits = op_traits(draft->op);
    /* A bitcast makes new values, as a source does: that is how JAX draws random floats. */
    bool is_source =
        (traits->family == FAMILY_SOURCE && !application->signature) || draft->op == OP_BITCAST;
    Origin here = {application->site,
                   draft->op,
                   draft->attributes.name,
                   .from_checkpoint = application->from_checkpoint,
                   .deliberate =
                       application->requested && !is_source && !settles_literal(application),
                   .failure = application->failure};
    if (is_idle_cast(application, result)) {
        Lineage same = application->operands[0]->lineage;
        same.deliberate = true;
        same.widening = NULL;
        return same;
    }
    if (application->requested || traits->signature == SIGNATURE_PREDICATE)
        return begin_at(builder, here);

    Lineage lineage = {0};
    int count = is_write(draft->op) ? 1 : draft->operand_count;
    for (int i = 0; i < count; i++) {
        const Edge *operand = application->operands[i];
        if (is_value_operand(application, i) && operand->wire && operand->dtype == result->dtype)
            lineage = lineage_join(lineage, operand->lineage);
    }
    lineage.distance++;
    if (is_autocast(application)) {
        Lineage inherited = lineage;
        lineage =
            begin_at(builder, (Origin){builder->autocast->site, OP_COUNT, .deliberate = true});
        lineage.promotion = inherited.promotion;
        lineage.trunk = inherited.trunk ? inherited.trunk : lineage.trunk;
    } else if (!lineage.nearest) {
        lineage = begin_at(builder, here);
    }

    const Promotion *own =
        is_write(draft->op) ? NULL : find_promotion(builder, application, result);
    lineage.promotion = overshadows(own, lineage.promotion) ? own : earlier(lineage.promotion, own);
    if (own && is_unintended_widening(own, &lineage))
        lineage.widening = earlier(lineage.widening, own);
    return lineage;
}

/* The tensor that the result has its dtype from, or NULL. A 0-d one is the last choice, since it
 * seldom decides a promotion. */
static const Edge *find_dtype_source(const Application *application, DType dtype) {
    const Edge *source = application->dtype_source;
    if (source && source->wire && source->dtype == dtype)
        return source;
    source = NULL;
    for (int i = 0; i < application->draft.operand_count; i++) {
        const Edge *operand = application->operands[i];
        if (operand && operand->wire && operand->dtype == dtype &&
            (!source || (!edge_shape(source)->rank && edge_shape(operand)->rank)))
            source = operand;
    }
    return source;
}

/* Only the public builder groups findings by root, so a model file is spared that part. */
Lineage lineage_of(Builder *builder, const Application *application, const Edge *result) {
    Lineage lineage = follow_operands(builder, application, result);
    Hints *hints = builder->findings->hints;
    if (!hints)
        return lineage;
    Op op = application->draft.op;
    const Edge *source = find_dtype_source(application, result->dtype);
    lineage.root = source ? edge_root(source) : lineage.nearest;
    if (!source && lineage.nearest->op == OP_COUNT)
        lineage.root = begin_at(builder, (Origin){application->site, op}).nearest;
    lineage.maker = op_traits(op)->family == FAMILY_VIEW ? lineage.maker : application->site;
    lineage.needs_precision =
        op == OP_SIN || op == OP_COS || (source && source->lineage.needs_precision);
    if (builder->autocast && builder->autocast->dtype)
        hints->graph.autocast = builder->autocast->dtype;
    if (op == OP_INPUT || op == OP_PARAM)
        hints_declare(hints, lineage.nearest, result);
    return lineage;
}

/* ---- Notes -------------------------------------------------------------------------------- */

static bool is_opaque_named(const Origin *origin, const char *name) {
    return origin->op == OP_OPAQUE && origin->site->op && strcmp(origin->site->op, name) == 0;
}

bool origin_is_save_for_backward(const Origin *origin) {
    return origin && is_opaque_named(origin, "save_for_backward");
}

const char *describe_origin(Arena *arena, const Origin *origin) {
    if (origin->is_literal)
        return "this literal";
    if (origin->failure && origin->site->op)
        return arena_format(arena, "this %s", origin->site->op);
    if (origin_is_save_for_backward(origin))
        return "this saved tensor, which autocast casts in forward but not in backward";
    if (is_opaque_named(origin, "gradient"))
        return "the gradient that flows back from here";
    switch (origin->op) {
    case OP_COUNT: return "this autocast region";
    case OP_INPUT: return arena_format(arena, "the input \"%s\"", origin->name);
    case OP_STATE: return arena_format(arena, "the state \"%s\"", origin->name);
    case OP_PARAM:
        return arena_format(arena, "the %s \"%s\"",
                            origin->from_checkpoint ? "checkpoint's tensor" : "parameter",
                            origin->name);
    case OP_CAST: return "this cast";
    default:
        if (op_traits(origin->op)->signature == SIGNATURE_PREDICATE)
            return "this comparison";
        return arena_format(arena, "this %s", word_op(arena, origin->site, origin->op));
    }
}

static void add_suspect(Finding *finding, const Edge *edge, const Origin *origin, bool is_noted) {
    if (!origin)
        return;
    int note = finding->diagnostic.notes.count;
    if (is_noted)
        finding_note(finding, NOTE_ORIGIN, origin->site, "%s comes from %s",
                     dtype_name(edge->dtype), describe_origin(finding->arena, origin));
    PUSH(finding->arena, &finding->suspects,
         (Suspect){edge, origin, note < finding->diagnostic.notes.count ? note : -1});
}

void explain_origin(Finding *finding, const Edge *edge) {
    add_suspect(finding, edge, edge->lineage.nearest, true);
}

static const char *promoting_op(const Promotion *promotion) {
    return promotion->op == OP_OPAQUE && promotion->site->op ? promotion->site->op
                                                             : op_name(promotion->op);
}

const char *describe_promotion(Builder *builder, const Promotion *promotion) {
    Arena *arena = builder->arena;
    const char *from = dtype_name(promotion->from), *to = dtype_name(promotion->to);
    if (promotion->by_autocast)
        return arena_format(arena, "%s became %s here, because autocast runs %s in %s", from, to,
                            promoting_op(promotion), to);
    const char *verb =
        category(promotion->from) == category(promotion->to) ? "widened" : "promoted";
    if (!promotion->winner)
        return arena_format(arena, "%s was %s to %s here, by the rules of %s", from, verb, to,
                            promoting_op(promotion));
    const char *text = spelling_quote(arena, promotion->winner_text);
    if (!text)
        text = hints_likely_name(builder->findings->hints, promotion->site, promotion->winner);
    const char *unnamed =
        promotion->site->dialect == DIALECT_C ? "another operand" : "the other operand";
    const char *kind = promotion->winner->wire                    ? to
                       : dtype_is_float(promotion->winner->dtype) ? "a float literal"
                                                                  : "an integer literal";
    return arena_format(arena, "%s was %s to %s here, because %s is %s", from, verb, to,
                        text ? arena_format(arena, "`%s`", text) : unnamed, kind);
}

static void explain_promotion(Builder *builder, Finding *finding, const Promotion *promotion) {
    if (promotion)
        finding_note(finding, NOTE_CAUSE, promotion->site, "%s",
                     describe_promotion(builder, promotion));
}

static bool has_note_on_line(const Finding *finding, const Site *site) {
    for (int i = 0; i < finding->diagnostic.notes.count; i++) {
        const Span *span = &finding->diagnostic.notes.items[i].span;
        if (span->location.line == site->span->location.line && span->path == site->span->path)
            return true;
    }
    return false;
}

/* An op that promoted is a cause, and needs no second note as an origin. */
static void explain_new_origin(Finding *finding, const Edge *edge, const Origin *origin) {
    const Promotion *promotion = edge->lineage.promotion;
    add_suspect(finding, edge, origin, origin && !(promotion && promotion->site == origin->site));
}

/* A cast such as `x.to(weight.dtype)` only hands a dtype on, so its root gets a note too. */
static void explain_root(Finding *finding, const Edge *edge) {
    const Origin *root = edge->lineage.root, *nearest = edge->lineage.nearest;
    if (root && root != nearest && nearest->op == OP_CAST && !root->failure &&
        !has_note_on_line(finding, root->site))
        finding_note(finding, NOTE_ORIGIN, root->site, "%s comes from %s", dtype_name(edge->dtype),
                     describe_origin(finding->arena, root));
}

/* The note on a traced function's input stands at its call. This adds one within the function. */
static void explain_maker(Finding *finding, const Edge *edge) {
    const Site *maker = edge->lineage.maker, *site = finding->site;
    if (!maker || !edge->lineage.distance || edge->lineage.promotion ||
        edge->lineage.nearest->op != OP_INPUT || !maker->function || !site->function)
        return;
    bool is_near = maker->span->path == site->span->path &&
                   strcmp(maker->function, site->function) == 0 &&
                   maker->span->location.line != site->span->location.line;
    if (is_near && !has_note_on_line(finding, maker))
        finding_note(finding, NOTE_RELATED, maker, "this is still %s", dtype_name(edge->dtype));
}

/* The earliest. But autocast is meant to narrow, so any other promotion is a likelier cause. */
static const Promotion *likeliest_promotion(const Edge *const *edges, int count) {
    const Promotion *narrowing = NULL, *other = NULL;
    for (int i = 0; i < count; i++) {
        const Promotion *promotion = edges[i] ? edges[i]->lineage.promotion : NULL;
        if (promotion && promotion->by_autocast && is_wider_float(promotion->from, promotion->to))
            narrowing = earlier(narrowing, promotion);
        else
            other = earlier(other, promotion);
    }
    return other ? other : narrowing;
}

void explain_dtypes(Builder *builder, Finding *finding, const Edge *const *edges, int count) {
    explain_promotion(builder, finding, likeliest_promotion(edges, count));
    for (int i = 0; i < count; i++)
        if (edges[i] && edges[i]->wire)
            explain_new_origin(finding, edges[i], edges[i]->lineage.nearest);

    /* What is left of the room goes to the next best suspects. */
    for (int i = 0; i < count; i++) {
        if (!edges[i] || !edges[i]->wire)
            continue;
        explain_promotion(builder, finding, edges[i]->lineage.promotion);
        explain_promotion(builder, finding, edges[i]->lineage.widening);
        explain_root(finding, edges[i]);
        const Origin *trunk = edges[i]->lineage.trunk;
        if (!i && trunk && !has_note_on_line(finding, trunk->site))
            explain_new_origin(finding, edges[i], trunk);
    }
    if (count && edges[0] && edges[0]->wire)
        explain_maker(finding, edges[0]);
}
