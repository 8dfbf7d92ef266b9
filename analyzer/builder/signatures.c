/* The functions of signature.h. */
#include <inttypes.h>
#include <math.h>

#include <dtypec/signature.h>

#include "analyzer/builder/arguments.h"
#include "analyzer/typing/signature.h"

/* ---- Rows --------------------------------------------------------------------------------- */

typedef struct {
    Arena arena;
    dt_rules rules;
    const char *op, *text;
    Rows rows;
} Search;

static Status search_rows(void *context, Error *error) {
    Search *search = context;
    return search->text
               ? signature_parse(&search->arena, search->text, &search->rows, error)
               : signature_find(&search->arena, search->rules, search->op, &search->rows, error);
}

dtypec_status dtypec_signature_validate(const char *rows, dtypec_error *error) {
    if (!rows)
        return FAIL(error, DTYPEC_BAD_INPUT, "the signature is NULL");
    Search search = {.text = rows};
    Status status = guard(search_rows, &search, error);
    arena_free(&search.arena);
    return status;
}

dtypec_status dtypec_signature_find(dt_rules rules, const char *op, int *has_rows,
                                    int *has_backward, dtypec_error *error) {
    if (!op || !has_rows || !has_backward)
        return FAIL(error, DTYPEC_BAD_INPUT, "the op or a place for an answer is NULL");
    Search search = {.rules = rules, .op = op};
    Status status = guard(search_rows, &search, error);
    *has_rows = search.rows.count > 0;
    *has_backward = 0;
    for (int i = 0; i < search.rows.count; i++)
        *has_backward |= search.rows.items[i].has_backward;
    arena_free(&search.arena);
    return status;
}

/* ---- Arguments ---------------------------------------------------------------------------- */

typedef struct {
    dtypec_site site;
    const dtypec_signature_call *given;
    dtypec_result *results;
    size_t count;

    dtypec_signature_call call;
    ArgumentReader reader;
    ARRAY(RowArgument) arguments;
    ARRAY(const Edge *) operands;
    ARRAY(const Spelling *) texts;
} Request;

static const char *copy_of(Arena *arena, const char *text) {
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

static const char *word_of_sizes(const dtypec_argument *argument) {
    for (int i = 0; i < argument->count; i++)
        if (argument->sizes[i] <= 0 || __builtin_popcountll((uint64_t)argument->sizes[i]) > 1)
            return NULL;
    return "powers_of_two";
}

static void describe_number(Arena *arena, double number, const char **words) {
    if (isinf(number))
        words[0] = number > 0 ? "inf" : "-inf";
    else if (number == trunc(number))
        words[0] = arena_format(arena, "%.0f", number);
    words[1] = number < 0 ? "negative" : number > 0 && number < 1 ? "fraction" : NULL;
}

static void describe(Arena *arena, const dtypec_argument *given, const Edge *edge,
                     const char **words) {
    static const char *const ranks[] = {"scalar", "vector", "matrix"};
    switch (given->kind) {
    case DTYPEC_ARGUMENT_ABSENT: words[0] = "none"; break;
    case DTYPEC_ARGUMENT_BOOL: words[0] = given->integer ? "true" : "false"; break;
    case DTYPEC_ARGUMENT_INTEGER: describe_number(arena, (double)given->integer, words); break;
    case DTYPEC_ARGUMENT_REAL: describe_number(arena, given->real, words); break;
    case DTYPEC_ARGUMENT_DTYPE: words[0] = dtype_name((DType)given->integer); break;
    case DTYPEC_ARGUMENT_STRING: words[0] = copy_of(arena, given->string); break;
    case DTYPEC_ARGUMENT_SIZES: words[0] = word_of_sizes(given); break;
    default:
        if (edge && edge->wire) {
            int rank = edge_shape(edge)->rank;
            words[0] = dtype_name(edge->dtype);
            words[1] = rank < COUNT_OF(ranks) ? ranks[rank] : NULL;
        }
    }
}

static Status read_item(Request *request, const dtypec_argument *item, RowArgument argument,
                        Error *error) {
    Arena *arena = &request->reader.builder->arena;
    TensorArgument tensor = {0};
    if (item->kind == DTYPEC_ARGUMENT_DTYPE) {
        if (item->integer <= 0 || item->integer >= DTYPE_COUNT)
            return FAIL(error, DTYPEC_BAD_INPUT, "%" PRId64 " is not a dtype", item->integer);
        argument.type = (OperandType){FORM_TENSOR, (DType)item->integer};
        argument.is_dtype = true;
    } else if (item->kind != DTYPEC_ARGUMENT_STRING && item->kind != DTYPEC_ARGUMENT_SIZES) {
        TRY(read_tensor_argument(&request->reader, item, &tensor, error));
        if (tensor.edge && !tensor.edge->poisoned)
            argument.type = operand_type(tensor.edge);
    }
    describe(arena, item, tensor.edge, argument.words);
    PUSH(arena, &request->arguments, argument);
    PUSH(arena, &request->operands, tensor.edge);
    PUSH(arena, &request->texts, tensor.spelling);
    return DTYPEC_OK;
}

static Status read_argument(Request *request, int position, Error *error) {
    const dtypec_argument *given = &request->call.arguments[position];
    RowArgument argument = {copy_of(&request->reader.builder->arena, given->name), position};
    argument.has_gradient = !request->call.gradients || request->call.gradients[position];
    bool is_list = given->kind == DTYPEC_ARGUMENT_LIST;
    if ((is_list || given->kind == DTYPEC_ARGUMENT_SIZES) &&
        (given->count < 0 || (given->count && !given->items)))
        return FAIL(error, DTYPEC_BAD_INPUT, "its count is negative, or its items are NULL");
    for (int i = 0; i < (is_list ? given->count : 1); i++)
        TRY(read_item(request, is_list ? &given->items[i] : given, argument, error));
    return DTYPEC_OK;
}

static Status read_call(dtypec_builder *builder, Request *request, Error *error) {
    dtypec_signature_call *call = &request->call;
    if (!request->given)
        return FAIL(error, DTYPEC_BAD_INPUT, "the call is NULL");
    TRY(read_sized_struct(request->given, call, sizeof *call, "DTYPEC_SIGNATURE_CALL", error));
    if (!call->op || !*call->op)
        return FAIL(error, DTYPEC_BAD_INPUT, "the op has no name");
    if ((call->count && !call->arguments) || (request->count && !request->results))
        return FAIL(error, DTYPEC_BAD_INPUT, "the arguments or the results are NULL");
    if (call->count > INT_MAX || request->count > INT_MAX)
        return FAIL(error, DTYPEC_BAD_INPUT, "there are too many arguments or results");
    request->reader.builder = builder;
    TRY(site_for_op(builder, request->site, &request->reader.site, error));
    for (int i = 0; i < (int)call->count; i++) {
        Status status = read_argument(request, i, error);
        if (status) {
            error_prefix(error, "%s cannot take its argument %d: ", call->op, i + 1);
            return status;
        }
    }
    return DTYPEC_OK;
}

/* ---- Applying ----------------------------------------------------------------------------- */

static Status choose_row(dtypec_builder *builder, const Request *request, SignatureUse *use,
                         Error *error) {
    const dtypec_signature_call *call = &request->call;
    const Builder *core = &builder->core;
    Rows rows = {0};
    TRY(call->rows ? signature_parse(&builder->arena, call->rows, &rows, error)
                   : signature_find(&builder->arena, core->rules, call->op, &rows, error));
    use->op = arena_format(core->graph->arena, "%s%s", call->is_backward ? "the backward of " : "",
                           call->op);
    use->call = (RowCall){core->rules, core->autocast ? core->autocast->dtype : DT_NO_DTYPE,
                          call->is_backward, request->arguments.count, request->arguments.items};
    use->row = signature_choose(&rows, &use->call);
    return use->row ? DTYPEC_OK
                    : FAIL(error, DTYPEC_UNSUPPORTED, "no signature of %s fits the call", call->op);
}

static Status add_result(dtypec_builder *builder, const Application *application,
                         const dtypec_result *given, int index, const Edge **edge, Error *error) {
    const SignatureUse *use = application->signature;
    DType dtype = signature_result(use->row, &use->verdict, index);
    dtype = dtype ? dtype : given->dtype;
    if (!dtype || (unsigned)dtype >= DTYPE_COUNT)
        return FAIL(error, DTYPEC_BAD_INPUT, "result %d of %s needs a dtype", index + 1, use->op);
    if (given->rank < 0 || given->rank > MAX_RANK)
        return FAIL(error, DTYPEC_BAD_INPUT, "a shape has 0 to %d axes, not %d", MAX_RANK,
                    given->rank);
    Shape shape = {given->rank};
    for (int i = 0; i < shape.rank; i++)
        TRY(size_look_up(builder, given->shape[i], &shape.sizes[i], error));
    *edge = add_signature_result(&builder->core, application, dtype, &shape, error);
    return *edge ? DTYPEC_OK : (error->status = DTYPEC_BAD_INPUT);
}

/* Gives the results their edges, which are poisoned if there is a `failure`. */
static Status type_results(dtypec_builder *builder, Request *request, const Edge **edges,
                           const Finding **failure, Error *error) {
    TRY(read_call(builder, request, error));
    *failure = request->reader.failure;
    SignatureUse use = {0};
    Application application = {request->reader.site, .operands = request->operands.items,
                               .texts = request->texts.items};
    int findings_before = builder->findings.all.count;
    if (!*failure) {
        TRY(choose_row(builder, request, &use, error));
        if (!judge_signature(&builder->core, &application, &use))
            *failure = first_error_since(builder, findings_before);
    }
    for (int i = 0; i < (int)request->count; i++) {
        edges[i] = &poisoned_edge;
        if (!*failure)
            TRY(add_result(builder, &application, &request->results[i], i, &edges[i], error));
    }
    return DTYPEC_OK;
}

static Status apply(dtypec_builder *builder, void *context, Error *error) {
    Request *request = context;
    MarkEntry before = mark_here(builder);
    size_t room = request->count <= INT_MAX ? request->count : 0;
    const Edge **edges = NEW_ARRAY(&builder->arena, const Edge *, room);
    const Finding *failure = NULL;
    Status status = type_results(builder, request, edges, &failure, error);
    for (size_t i = 0; !status && i < room; i++)
        request->results[i] =
            request->call.is_preview
                ? result_type(builder, edges[i])
                : result_new(builder, (ValueEntry){edges[i], request->reader.site, failure});
    if (status || request->call.is_preview)
        rewind_to(builder, &before);
    return !status && failure ? fail_with_finding(builder, failure, error) : status;
}

dtypec_status dtypec_builder_apply_signature(dtypec_builder *builder, dtypec_site site,
                                             const dtypec_signature_call *call,
                                             dtypec_result *results, size_t count,
                                             dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, apply, &(Request){site, call, results, count},
                         error);
}
