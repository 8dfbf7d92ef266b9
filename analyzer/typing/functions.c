/* The functions of model.h that are not just a row of ops.def: literals, assertions and regions. */
#include <math.h>
#include <string.h>

#include "analyzer/typing/call.h"
#include "analyzer/typing/lineage.h"

/* ---- Tensors ------------------------------------------------------------------------------ */

static void make_literal(OpCall *call) {
    if (!call->failed)
        call->results[0] = builder_literal(call->builder, call->site, call->function->literal,
                                           call->arguments[0].number);
}

static void declare_weight(OpCall *call) {
    call->application.draft.op = OP_PARAM;
    call->application.draft.attributes.name = call->arguments[0].string;
    if (!call->failed)
        declare_tensor(call);
}

/* ---- Assertions --------------------------------------------------------------------------- */

static void expect_dtype(OpCall *call) {
    if (call->failed)
        return;
    TensorArgument x = call->arguments[0].tensor;
    DType wanted = (DType)call->arguments[1].integer, found = settled_dtype(call->builder, x.edge);
    if (found == wanted) {
        call->results[0] = x.edge;
        return;
    }
    Finding *finding = op_call_reject(call, CODE_UNEXPECTED_DTYPE, "wants %s, but finds %s",
                                      dtype_name(wanted), dtype_name(found));
    finding_label(finding, x.spelling, dtype_name(found));
    explain_dtypes(call->builder, finding, &x.edge, 1);
}

static void assume_range(OpCall *call) {
    double low = call->arguments[1].real, high = call->arguments[2].real;
    if (!(low <= high))
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs low <= high, but has %g and %g", low, high);
    if (call->failed)
        return;
    Edge *edge = builder_alias(call->builder, call->arguments[0].tensor.edge);
    bool is_whole = !dtype_is_float(edge->dtype) && !dtype_is_complex(edge->dtype);
    edge->range = range_between(is_whole ? ceil(low) : low, is_whole ? floor(high) : high, is_whole,
                                call->site);
    if (low == -INFINITY && high == INFINITY)
        edge->range = range_of_dtype(edge->dtype, NULL);
    edge->viewed = NULL;
    call->results[0] = edge;
}

bool check_condition(Builder *builder, const Site *site, const char *name, const Edge *condition) {
    if (condition->dtype == DT_BOOL || builder->rules != DT_STRICT)
        return true;
    Finding *finding = report(builder->findings, CODE_INDEX_DTYPE, site,
                              "%s needs its condition to be bool, but it is %s", name,
                              dtype_name(condition->dtype));
    explain_dtypes(builder, finding, &condition, 1);
    return false;
}

bool add_assertion(Builder *builder, const Site *site, const Edge *condition, const char *message) {
    const Edge *truth = builder_convert(builder, site, condition, DT_BOOL);
    Node draft = {OP_ASSERT, .operand_count = 1, .attributes.name = message};
    Error error;
    if (builder_try(builder, site, &draft, &truth, &error))
        return true;
    report(builder->findings, CODE_BAD_ARGUMENT, site, "%s", error.message);
    return false;
}

/* A constant is decided now, unless the assertion is inside a run-time branch or loop. */
static void assert_condition(OpCall *call) {
    Builder *builder = call->builder;
    const Edge *condition = call->arguments[0].tensor.edge;
    const char *message = call->arguments[1].string;
    if (call->failed || !check_condition(builder, call->site, call->name, condition)) {
        call->failed = true;
        return;
    }
    const Number *number = &condition->literal;
    bool is_constant = edge_is_literal(condition) && !number->scalar && !number->size;
    if (is_constant && (number->is_real ? number->real != 0 : number->integer != 0))
        return;
    if (is_constant && !builder->open_brackets) {
        report(builder->findings, CODE_ASSERTION_FAILED, call->site, "%s", message);
        call->failed = true;
        return;
    }
    call->failed = !add_assertion(builder, call->site, condition, message);
}

/* ---- Regions ------------------------------------------------------------------------------ */

static void begin_region(OpCall *call, const Region **innermost, DType dtype, const char *path) {
    Region region = {call->site, dtype, path, *innermost};
    *innermost = arena_copy(call->builder->arena, &region, sizeof region);
}

static void end_region(OpCall *call, const Region **innermost) {
    if (*innermost)
        *innermost = (*innermost)->outer;
    else if (!call->may_lack_region)
        op_call_reject(call, CODE_BAD_ARGUMENT, "has no region to end");
}

static void begin_scope(OpCall *call) {
    Builder *builder = call->builder;
    const char *outer = builder->scope ? builder->scope->path : "";
    const char *path = arena_format(builder->graph->arena, "%s%s%s", outer, *outer ? "." : "",
                                    call->arguments[0].string);
    begin_region(call, &builder->scope, DT_NO_DTYPE, path);
}

static void end_scope(OpCall *call) {
    end_region(call, &call->builder->scope);
}

static void begin_autocast(OpCall *call) {
    Builder *builder = call->builder;
    DType dtype = call->failed ? DT_NO_DTYPE : (DType)call->arguments[0].integer;
    if (dtype && !rules_are_torch(builder->rules))
        op_call_reject(call, CODE_BAD_ARGUMENT,
                       "means nothing under %s: only DT_TORCH has autocast",
                       rules_enumerator(builder->rules));
    else if (dtype && dtype != DT_F16 && dtype != DT_BF16 && dtype != DT_F32)
        op_call_reject(call, CODE_BAD_ARGUMENT, "takes f16, bf16, f32 or DT_NO_DTYPE, not %s",
                       dtype_name(dtype));
    begin_region(call, &builder->autocast, call->failed ? DT_NO_DTYPE : dtype, NULL);
}

static void end_autocast(OpCall *call) {
    end_region(call, &call->builder->autocast);
}

/* ---- The table ---------------------------------------------------------------------------- */

// clang-format off
#define TAKES(...) COUNT_OF(((const Parameter[]){__VA_ARGS__})), (const Parameter[]){__VA_ARGS__}
#define TAKES_NOTHING 0, NULL

static const ModelFunction functions[] = {
    {"float",  TAKES({"value", PARAMETER_FILL}),  1, make_literal, DT_F64},
    {"int",    TAKES({"value", PARAMETER_FILL}),  1, make_literal, DT_I64},
    {"bool",   TAKES({"value", PARAMETER_FILL}),  1, make_literal, DT_BOOL},
    {"weight", TAKES({"name", PARAMETER_STRING}), 1, declare_weight},

    {"expect", TAKES({"x", PARAMETER_TENSOR}, {"dtype", PARAMETER_DTYPE}), 1, expect_dtype},
    {"assume_range",
     TAKES({"x", PARAMETER_TENSOR}, {"low", PARAMETER_REAL}, {"high", PARAMETER_REAL}),
     1, assume_range},
    {"assert",
     TAKES({"condition", PARAMETER_TENSOR}, {"message", PARAMETER_STRING, .optional = true}),
     0, assert_condition},

    {"scope_begin",    TAKES({"name", PARAMETER_STRING, .optional = true}), 0, begin_scope},
    {"scope_end",      TAKES_NOTHING,                                       0, end_scope},
    {"autocast_begin", TAKES({"dtype", PARAMETER_DTYPE, .optional = true}), 0, begin_autocast},
    {"autocast_end",   TAKES_NOTHING,                                       0, end_autocast},
};
// clang-format on

const ModelFunction *find_function_without_row(const char *name) {
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}
