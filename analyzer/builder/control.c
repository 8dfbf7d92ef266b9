/* The public calls for branches and loops. They keep a stack of the open ones (brackets), check
 * what the caller gives, and leave the graph to analyzer/control/.
 *
 * Every value is given a node as soon as it is read, so nothing is ever inserted into the graph
 * afterwards, and a mark that was taken in any arm stays good. */
#include "analyzer/builder/arguments.h"
#include "analyzer/control/loop.h"
#include "analyzer/control/mismatch.h"

typedef enum { IN_FIRST_ARM, IN_SECOND_ARM, IN_LOOP_HEAD, IN_LOOP_BODY } Part;

/* A value that is given to a bracket. */
typedef struct {
    const Edge *edge;
    const char *name;       /* or NULL */
    const Finding *failure; /* if the edge is poisoned */
} Operand;

typedef struct {
    int count;
    Operand *items;
} Operands;

/* An open branch or loop. It never changes, since marks point to it: each call makes a new one. */
typedef struct Bracket {
    const struct Bracket *outer;
    Part part;
    const Site *site;
    const Region *autocast, *scope; /* at its start */
    Operands first;                 /* the first arm's values, or those that enter the loop */

    OpenBranch branch;
    const Region *first_arm_autocast; /* at the arm's end */

    OpenLoop loop;
    const Edge **carries; /* NULL for a value of unknown type */
} Bracket;

typedef struct {
    const char *function; /* for messages */
    dtypec_site site;
    const dtypec_argument *arguments;
    size_t count;
    dtypec_result *results;
} Request;

/* ---- The stack of brackets ---------------------------------------------------------------- */

static const char *next_call(const Bracket *bracket) {
    static const char *const names[] = {[IN_FIRST_ARM] = "dtypec_builder_else",
                                        [IN_SECOND_ARM] = "dtypec_builder_end_if",
                                        [IN_LOOP_HEAD] = "dtypec_builder_while",
                                        [IN_LOOP_BODY] = "dtypec_builder_end_loop"};
    return names[bracket->part];
}

Status check_brackets_closed(const dtypec_builder *builder, Error *error) {
    const Bracket *open = builder->bracket;
    if (!open)
        return DTYPEC_OK;
    Location place = open->site->span->location;
    return FAIL(error, DTYPEC_BAD_INPUT, "the %s at %s:%d is still open, and needs %s next",
                open->part <= IN_SECOND_ARM ? "branch" : "loop", place.file, place.line,
                next_call(open));
}

/* Copies the innermost bracket, which must have got as far as `part`. */
static Status continue_bracket(const dtypec_builder *builder, const Request *request, Part part,
                               Bracket *bracket, Error *error) {
    if (!builder->bracket)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no open %s to belong to", request->function,
                    part <= IN_SECOND_ARM ? "branch" : "loop");
    if (builder->bracket->part != part) {
        Status status = check_brackets_closed(builder, error);
        error_prefix(error, "%s is out of place: ", request->function);
        return status;
    }
    *bracket = *builder->bracket;
    return DTYPEC_OK;
}

static Status begin_bracket(dtypec_builder *builder, const Request *request, Bracket *bracket,
                            Error *error) {
    enum { MAX_BRACKET_DEPTH = 1000 };
    if (builder->core.open_brackets == MAX_BRACKET_DEPTH)
        return FAIL(error, DTYPEC_BAD_INPUT, "branches and loops nest more than %d deep",
                    MAX_BRACKET_DEPTH);
    *bracket = (Bracket){builder->bracket, .autocast = builder->core.autocast,
                         .scope = builder->core.scope};
    return site_for_op(builder, request->site, &bracket->site, error);
}

static void enter_part(dtypec_builder *builder, Bracket bracket, Part part) {
    bracket.part = part;
    builder->bracket = arena_copy(&builder->arena, &bracket, sizeof bracket);
}

/* Scopes and autocast regions end with the arm or body in which they began. */
static void end_regions(dtypec_builder *builder, const Bracket *bracket) {
    builder->core.autocast = bracket->autocast;
    builder->core.scope = bracket->scope;
}

/* ---- Arguments and results ---------------------------------------------------------------- */

static Status read_operand(dtypec_builder *builder, const Site *site,
                           const dtypec_argument *argument, Operand *operand, Error *error) {
    ArgumentReader reader = {builder, site};
    TensorArgument tensor;
    TRY(read_tensor_argument(&reader, argument, &tensor, error));
    if (!tensor.edge)
        return FAIL(error, DTYPEC_BAD_INPUT, "it is absent");
    const char *name = argument->name && *argument->name ? argument->name : NULL;
    *operand = (Operand){tensor.edge, name ? arena_format(&builder->arena, "%s", name) : NULL,
                         reader.failure};
    return DTYPEC_OK;
}

/* Adds nothing to the graph unless all the values are good. */
static Status read_operands(dtypec_builder *builder, const Request *request, const Site *site,
                            Operands *operands, Error *error) {
    enum { MAX_VALUES = 1 << 24 };
    if (request->count > MAX_VALUES || (request->count && !request->arguments))
        return FAIL(error, DTYPEC_BAD_INPUT, "the values of %s are NULL, or too many",
                    request->function);
    int count = (int)request->count;
    Operand *items = NEW_ARRAY(&builder->arena, Operand, count);
    for (int i = 0; i < count; i++) {
        Status status = read_operand(builder, site, &request->arguments[i], &items[i], error);
        if (status) {
            error_prefix(error, "%s cannot take value %d: ", request->function, i + 1);
            return status;
        }
    }
    for (int i = 0; i < count; i++)
        items[i].edge = builder_settle(&builder->core, site, items[i].edge);
    *operands = (Operands){count, items};
    return DTYPEC_OK;
}

static Status check_results(const Request *request, Error *error) {
    if (request->count && !request->results)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the results of %s is NULL",
                    request->function);
    return DTYPEC_OK;
}

/* For the call that closes a bracket. */
static Status read_last_operands(dtypec_builder *builder, const Request *request,
                                 const Bracket *bracket, Operands *operands, Error *error) {
    if (request->count != (size_t)bracket->first.count)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s needs %d value%s, as %s had, not %zu",
                    request->function, bracket->first.count, bracket->first.count == 1 ? "" : "s",
                    bracket->part == IN_SECOND_ARM ? "the first arm" : "the start of the loop",
                    request->count);
    TRY(check_results(request, error));
    return read_operands(builder, request, bracket->site, operands, error);
}

/* A condition that has an error counts as true, so that what it guards is still checked. The error
 * is left in `failure`. */
static Status read_condition(dtypec_builder *builder, const Request *request, const Site *site,
                             Condition *condition, const Finding **failure, Error *error) {
    Builder *core = &builder->core;
    Operand operand;
    Status status = request->arguments
                        ? read_operand(builder, site, request->arguments, &operand, error)
                        : FAIL(error, DTYPEC_BAD_INPUT, "it is NULL");
    if (status) {
        error_prefix(error, "%s cannot take its condition: ", request->function);
        return status;
    }
    if (edge_is_literal(operand.edge)) /* any number will do, even under DT_STRICT */
        operand.edge = builder_literal(core, site, DT_BOOL, operand.edge->literal);
    int findings = builder->findings.all.count;
    const char *name = site->op ? site->op : "this branch or loop";
    *condition = condition_from_tensor(core, site, name, operand.edge);
    *failure = operand.failure ? operand.failure : first_error_since(builder, findings);
    return DTYPEC_OK;
}

/* The values that two paths bring to the end of a bracket. */
typedef struct {
    const Bracket *bracket;
    Operands last;
    ARRAY(Mismatch) mismatches;
    const Edge **results; /* NULL where they cannot be joined */
} Join;

static const Finding *inherited_failure(const Join *join, int index) {
    const Finding *first = join->bracket->first.items[index].failure;
    return first ? first : join->last.items[index].failure;
}

/* The error for which the client had to guess this value's dtype, or NULL. */
static const Finding *guessed_after(const Edge *edge) {
    const Origin *root = edge_root(edge);
    const Finding *failure = root ? root->failure : NULL;
    return failure && (failure->code == CODE_OPERAND_MISMATCH || failure->code == CODE_NO_PROMOTION)
               ? failure
               : NULL;
}

/* A dtype that was only guessed is no second error. The join passes the first one on. */
static void add_mismatch(dtypec_builder *builder, Join *join, int index) {
    Arena *arena = &builder->arena;
    Operand first = join->bracket->first.items[index], last = join->last.items[index];
    const Finding *guessed = guessed_after(first.edge);
    guessed = guessed ? guessed : guessed_after(last.edge);
    if (guessed &&
        shapes_may_agree(builder->core.sizes, edge_shape(first.edge), edge_shape(last.edge))) {
        join->last.items[index].failure = guessed;
        return;
    }
    const char *name = first.name ? first.name : last.name;
    const char *subject = name                    ? arena_format(arena, "`%s`", name)
                          : join->last.count == 1 ? "the value"
                                                  : arena_format(arena, "value %d", index + 1);
    PUSH(arena, &join->mismatches, (Mismatch){subject, {first.edge, last.edge}});
}

/* Reports the mismatches, hands out the results, and takes the bracket off the stack. */
static Status finish_join(dtypec_builder *builder, const Request *request, const Join *join,
                          Error *error) {
    const Bracket *bracket = join->bracket;
    bool is_loop = bracket->part == IN_LOOP_BODY;
    int findings = builder->findings.all.count;
    const Finding *mismatch = NULL;
    if (join->mismatches.count)
        mismatch =
            report_mismatches(&builder->core, bracket->site, is_loop ? JOIN_OF_TRIPS : JOIN_OF_ARMS,
                              join->mismatches.items, join->mismatches.count);
    check_autocast_at_join(&builder->core, bracket->site, is_loop,
                           is_loop ? bracket->autocast : bracket->first_arm_autocast,
                           builder->core.autocast);
    end_regions(builder, bracket);
    builder->bracket = bracket->outer;

    const Finding *failure = first_error_since(builder, findings);
    for (int i = 0; i < join->last.count; i++) {
        ValueEntry entry = {join->results[i], bracket->site};
        if (!entry.edge) {
            const Finding *inherited = inherited_failure(join, i);
            entry = (ValueEntry){&poisoned_edge, bracket->site, inherited ? inherited : mismatch};
        }
        request->results[i] = result_new(builder, entry);
        failure = failure ? failure : entry.failure;
    }
    return failure ? fail_with_finding(builder, failure, error) : DTYPEC_OK;
}

/* ---- Branches ----------------------------------------------------------------------------- */

static Status begin_branch(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Bracket bracket;
    Condition condition;
    const Finding *failure;
    TRY(begin_bracket(builder, request, &bracket, error));
    TRY(read_condition(builder, request, bracket.site, &condition, &failure, error));
    bracket.branch = branch_open(&builder->core, bracket.site, condition);
    enter_part(builder, bracket, IN_FIRST_ARM);
    return failure ? fail_with_finding(builder, failure, error) : DTYPEC_OK;
}

static Status begin_second_arm(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Bracket bracket;
    TRY(continue_bracket(builder, request, IN_FIRST_ARM, &bracket, error));
    TRY(read_operands(builder, request, bracket.site, &bracket.first, error));
    bracket.first_arm_autocast = builder->core.autocast;
    end_regions(builder, &bracket);
    branch_else(&builder->core, &bracket.branch);
    enter_part(builder, bracket, IN_SECOND_ARM);
    return DTYPEC_OK;
}

static Status end_branch(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Arena *arena = &builder->arena;
    Bracket bracket;
    Join join = {&bracket};
    TRY(continue_bracket(builder, request, IN_SECOND_ARM, &bracket, error));
    TRY(read_last_operands(builder, request, &bracket, &join.last, error));

    int count = join.last.count;
    Merge *merges = NEW_ARRAY(arena, Merge, count);
    ARRAY(Merge *) planned = {0};
    for (int i = 0; i < count; i++) {
        if (inherited_failure(&join, i))
            continue;
        merges[i] = (Merge){{{bracket.first.items[i].edge}, {join.last.items[i].edge}}};
        if (merge_plan(&builder->core, &merges[i]))
            PUSH(arena, &planned, &merges[i]);
        else
            add_mismatch(builder, &join, i);
    }
    (void)branch_close(&builder->core, &bracket.branch, planned.items, planned.count);
    join.results = NEW_ARRAY(arena, const Edge *, count);
    for (int i = 0; i < count; i++)
        join.results[i] = merges[i].result;
    return finish_join(builder, request, &join, error);
}

dtypec_status dtypec_builder_if(dtypec_builder *builder, dtypec_site site,
                                const dtypec_argument *condition, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, begin_branch,
                         &(Request){__func__, site, condition}, error);
}

dtypec_status dtypec_builder_else(dtypec_builder *builder, const dtypec_argument *values,
                                  size_t count, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, begin_second_arm,
                         &(Request){__func__, 0, values, count}, error);
}

dtypec_status dtypec_builder_end_if(dtypec_builder *builder, const dtypec_argument *values,
                                    size_t count, dtypec_result *results, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, end_branch,
                         &(Request){__func__, 0, values, count, results}, error);
}

/* ---- Loops -------------------------------------------------------------------------------- */

/* The body is built only once, so nothing is assumed that a trip could change. */
static Invariant type_alone(const Builder *core, const Edge *first) {
    Invariant invariant = invariant_of(core, first);
    invariant.known.weak = false;
    invariant.known.range = range_unknown();
    return invariant;
}

static Status begin_loop(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Builder *core = &builder->core;
    Bracket bracket;
    TRY(check_results(request, error));
    TRY(begin_bracket(builder, request, &bracket, error));
    TRY(read_operands(builder, request, bracket.site, &bracket.first, error));

    const Finding *failure = NULL;
    bracket.carries = NEW_ARRAY(&builder->arena, const Edge *, bracket.first.count);
    for (int i = 0; i < bracket.first.count; i++) {
        Operand first = bracket.first.items[i];
        ValueEntry entry = {first.edge, bracket.site, first.failure};
        if (!first.failure) {
            Invariant invariant = type_alone(core, first.edge);
            entry.edge = bracket.carries[i] = carry_add(core, bracket.site, &invariant, first.edge);
        }
        request->results[i] = result_new(builder, entry);
        failure = failure ? failure : first.failure;
    }
    bracket.loop = loop_open(core, bracket.site, loop_new_trip(core));
    enter_part(builder, bracket, IN_LOOP_HEAD);
    return failure ? fail_with_finding(builder, failure, error) : DTYPEC_OK;
}

static Status begin_body(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Bracket bracket;
    Condition condition;
    const Finding *failure;
    TRY(continue_bracket(builder, request, IN_LOOP_HEAD, &bracket, error));
    TRY(read_condition(builder, request, bracket.site, &condition, &failure, error));
    loop_test(&builder->core, &bracket.loop, condition);
    enter_part(builder, bracket, IN_LOOP_BODY);
    return failure ? fail_with_finding(builder, failure, error) : DTYPEC_OK;
}

static Status end_loop(dtypec_builder *builder, void *context, Error *error) {
    const Request *request = context;
    Builder *core = &builder->core;
    Bracket bracket;
    Join join = {&bracket};
    TRY(continue_bracket(builder, request, IN_LOOP_BODY, &bracket, error));
    TRY(read_last_operands(builder, request, &bracket, &join.last, error));

    int count = join.last.count;
    const Edge **next = NEW_ARRAY(&builder->arena, const Edge *, count);
    join.results = NEW_ARRAY(&builder->arena, const Edge *, count);
    for (int i = 0; i < count; i++) {
        if (inherited_failure(&join, i))
            continue;
        Invariant invariant = type_alone(core, bracket.carries[i]);
        if (invariant_admits(core, &invariant, join.last.items[i].edge)) {
            next[i] = join.last.items[i].edge;
            join.results[i] = carry_result(core, bracket.carries[i], next[i]);
        } else {
            add_mismatch(builder, &join, i);
        }
    }
    loop_close(core, &bracket.loop, bracket.carries, next, count);
    return finish_join(builder, request, &join, error);
}

dtypec_status dtypec_builder_loop(dtypec_builder *builder, dtypec_site site,
                                  const dtypec_argument *values, size_t count,
                                  dtypec_result *carries, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, begin_loop,
                         &(Request){__func__, site, values, count, carries}, error);
}

dtypec_status dtypec_builder_while(dtypec_builder *builder, const dtypec_argument *condition,
                                   dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, begin_body, &(Request){__func__, 0, condition},
                         error);
}

dtypec_status dtypec_builder_end_loop(dtypec_builder *builder, const dtypec_argument *values,
                                      size_t count, dtypec_result *results, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, end_loop,
                         &(Request){__func__, 0, values, count, results}, error);
}
