#include "analyzer/typing/call.h"

#include <inttypes.h>

#include "analyzer/ranks/record.h"
#include "analyzer/typing/interface.h"
#include "analyzer/typing/weights.h"

Finding *op_call_reject(OpCall *call, Code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(call->builder->arena, format, arguments);
    va_end(arguments);
    Findings *findings = call->builder->findings;
    findings->muted += call->failed;
    Finding *finding = report(findings, code, call->site, "%s %s", call->name, message);
    findings->muted -= call->failed;
    call->failed = true;
    return finding;
}

/* ---- Checking the arguments --------------------------------------------------------------- */

static void check_tensor(OpCall *call, const Parameter *parameter, TensorArgument tensor) {
    if (tensor.edge)
        call->failed |= tensor.edge->poisoned;
    else if (!parameter->optional)
        finding_label(
            op_call_reject(call, CODE_BAD_ARGUMENT, "needs a tensor where it has DT_NONE"),
            tensor.spelling, "DT_NONE");
}

static void check_dtype(OpCall *call, const Parameter *parameter, int64_t dtype) {
    if (dtype < 0 || dtype >= DTYPE_COUNT)
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs a dtype, but %" PRId64 " is none", dtype);
    else if (!dtype && !parameter->optional)
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs a dtype, not DT_NO_DTYPE");
}

void op_call_check(OpCall *call, const Parameter *parameter, const OpArgument *argument) {
    switch (parameter->kind) {
    case PARAMETER_TENSOR:
    case PARAMETER_INT_LITERAL: check_tensor(call, parameter, argument->tensor); break;
    case PARAMETER_TENSORS:
        for (int i = 0; i < argument->tensors.count; i++)
            check_tensor(call, parameter, argument->tensors.items[i]);
        if (!argument->tensors.count && !parameter->optional)
            op_call_reject(call, CODE_BAD_ARGUMENT, "needs at least one tensor");
        break;
    case PARAMETER_DTYPE: check_dtype(call, parameter, argument->integer); break;
    case PARAMETER_SHAPE:
    case PARAMETER_SIZES:
        if (argument->sizes.count > MAX_RANK)
            op_call_reject(call, CODE_BAD_ARGUMENT, "takes at most %d axes, not %d", MAX_RANK,
                           argument->sizes.count);
        break;
    case PARAMETER_INT:
        if (argument->integer < INT_MIN || argument->integer > INT_MAX)
            op_call_reject(call, CODE_BAD_ARGUMENT, "cannot take %" PRId64 " as its `%s`",
                           argument->integer, parameter->name);
        break;
    case PARAMETER_STRING:
        if (!*argument->string && !parameter->optional)
            op_call_reject(call, CODE_BAD_ARGUMENT, "needs a name that is not empty");
        break;
    default: break;
    }
}

/* ---- From arguments to an application ----------------------------------------------------- */

static void bind_operands(OpCall *call) {
    const ModelFunction *function = call->function;
    int count = 0;
    for (int i = 0; i < function->parameter_count; i++) {
        ParameterKind kind = function->parameters[i].kind;
        count +=
            kind == PARAMETER_TENSORS ? call->arguments[i].tensors.count : kind == PARAMETER_TENSOR;
    }
    const Edge **operands = NEW_ARRAY(call->builder->arena, const Edge *, count);
    const Spelling **texts = NEW_ARRAY(call->builder->arena, const Spelling *, count);
    call->application.draft.operand_count = count;
    call->application.operands = operands;
    call->application.texts = texts;
    for (int i = 0; i < function->parameter_count; i++) {
        const OpArgument *argument = &call->arguments[i];
        ParameterKind kind = function->parameters[i].kind;
        bool is_list = kind == PARAMETER_TENSORS;
        for (int j = 0; j < (is_list ? argument->tensors.count : kind == PARAMETER_TENSOR); j++) {
            TensorArgument tensor = is_list ? argument->tensors.items[j] : argument->tensor;
            *operands++ = tensor.edge;
            *texts++ = tensor.spelling;
        }
    }
}

static Shape shape_of(const OpArgument *argument) {
    Shape shape = {argument->sizes.count};
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = argument->sizes.items[i];
    return shape;
}

static void bind_elements(OpCall *call, Reals values) {
    SizePool *sizes = call->builder->sizes;
    const Size *count = shape_count(sizes, &call->application.draft.shape);
    if (!size_is_constant(count))
        op_call_reject(call, CODE_RUN_TIME_VALUE, "needs a constant shape");
    else if (size_pool_take_fault(sizes) || count->constant < 0 || count->constant > values.count)
        op_call_reject(call, CODE_BAD_ARGUMENT, "has %d values, which do not fill its shape",
                       values.count);
    call->application.values = values.items;
}

static void bind_fill(OpCall *call, Number fill) {
    if (call->function->op == OP_PAD && (fill.size || fill.scalar))
        op_call_reject(call, CODE_RUN_TIME_VALUE, "needs a constant value to pad with");
    call->application.fill = fill;
}

/* The losses share one struct of arguments, though only one of them has classes. */
static const Size *ignored_class(OpCall *call, const Edge *edge) {
    if (!edge)
        return NULL;
    if (call->function->op != OP_CROSS_ENTROPY)
        op_call_reject(call, CODE_BAD_ARGUMENT, "has no class to ignore");
    else if (edge->wire || edge->dtype != DT_I64 || edge->literal.scalar)
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs its `ignore` to be a dt_int");
    return edge->literal.size ? edge->literal.size
                              : size_constant(call->builder->sizes, edge->literal.integer);
}

static Ints with_item(Arena *arena, Ints list, int64_t item) {
    int64_t *items = NEW_ARRAY(arena, int64_t, list.count + 1);
    for (int i = 0; i < list.count; i++)
        items[i] = list.items[i];
    items[list.count] = item;
    return (Ints){list.count + 1, items};
}

static void bind_parameter(OpCall *call, const Parameter *parameter, const OpArgument *argument) {
    Node *draft = &call->application.draft;
    void *place = attribute_place(&draft->attributes, parameter->attribute);
    switch (parameter->kind) {
    case PARAMETER_TENSOR:
    case PARAMETER_TENSORS: break;
    case PARAMETER_DTYPE: call->application.requested = (DType)argument->integer; break;
    case PARAMETER_SHAPE: draft->shape = shape_of(argument); break;
    case PARAMETER_LENGTH: draft->shape = (Shape){1, {argument->size}}; break;
    case PARAMETER_BOOL: *(bool *)place = argument->integer; break;
    case PARAMETER_INT: *(int *)place = (int)argument->integer; break;
    case PARAMETER_INT64: *(int64_t *)place = argument->integer; break;
    case PARAMETER_REAL: *(double *)place = argument->real; break;
    case PARAMETER_STRING: *(const char **)place = argument->string; break;
    case PARAMETER_SIZE: *(const Size **)place = argument->size; break;
    case PARAMETER_INTS: *(Ints *)place = argument->ints; break;
    case PARAMETER_REALS: *(Reals *)place = argument->reals; break;
    case PARAMETER_SIZES: *(Shape *)place = shape_of(argument); break;
    case PARAMETER_ELEMENTS: bind_elements(call, argument->reals); break;
    case PARAMETER_FILL: bind_fill(call, argument->number); break;
    case PARAMETER_ITEM:
        *(Ints *)place = with_item(call->builder->arena, *(Ints *)place, argument->integer);
        break;
    case PARAMETER_INT_LITERAL:
        *(const Size **)place = ignored_class(call, argument->tensor.edge);
        break;
    }
    /* Zero would be an empty slice, which nobody means. */
    if (parameter->attribute == ATTRIBUTE_STOP && argument->is_omitted)
        finding_fix(op_call_reject(call, CODE_BAD_ARGUMENT, "has no `stop`"),
                    "to slice to the end, write DT_END");
}

void op_call_bind(OpCall *call) {
    const ModelFunction *function = call->function;
    for (int i = 0; i < function->parameter_count; i++)
        op_call_check(call, &function->parameters[i], &call->arguments[i]);
    call->application.site = call->site;
    call->application.draft.op = function->op;
    if (call->failed || !function->is_op)
        return;
    bind_operands(call);
    for (int i = 0; i < function->parameter_count; i++)
        bind_parameter(call, &function->parameters[i], &call->arguments[i]);
}

/* ---- Applying it -------------------------------------------------------------------------- */

void declare_tensor(OpCall *call) {
    Builder *builder = call->builder;
    Application *application = &call->application;
    if (application->draft.op == OP_PARAM) {
        Attributes *attributes = &application->draft.attributes;
        attributes->name =
            weights_stored_name(builder->arena, builder->weights_prefix, attributes->name);
        if (!application->requested) {
            if (!weights_look_up(builder, builder->weights, application))
                return;
        } else if (builder->weights) {
            weights_verify(builder, builder->weights, application);
        }
    }
    call->results[0] = interface_declare(builder, application);
}

static void write_tensor(const OpCall *call) {
    const Application *application = &call->application;
    interface_write(call->builder,
                    (Sink){application->draft.op, application->draft.attributes.name,
                           application->operands[0], call->site, application->texts[0]});
}

static void apply_ordinary_op(OpCall *call) {
    (void)apply_op(call->builder, &call->application);
    for (int i = 0; i < MAX_RESULTS; i++)
        call->results[i] = call->application.results[i];
}

static void call_collective(OpCall *call) {
    if (call->failed)
        call->builder->trace->incomplete = true;
    else
        call->results[0] =
            apply_collective(call->builder, &call->application, call->group, call->rank_cause);
}

static void apply_row(OpCall *call) {
    if (op_traits(call->function->op)->family == FAMILY_COLLECTIVE) {
        call_collective(call);
        return;
    }
    if (call->failed)
        return;
    switch (call->function->op) {
    case OP_INPUT:
    case OP_PARAM:
    case OP_STATE: declare_tensor(call); break;
    case OP_OUTPUT:
    case OP_SET_STATE: write_tensor(call); break;
    default: apply_ordinary_op(call);
    }
}

void op_call_apply(OpCall *call) {
    for (int i = 0; i < MAX_RESULTS; i++)
        call->results[i] = &poisoned_edge;
    call->function->apply(call);
    for (int i = 0; i < call->function->result_count; i++)
        call->failed |= call->results[i]->poisoned;
}

bool model_function_find(const char *name, ModelFunction *function) {
    const ModelFunction *listed = find_function_without_row(name);
    if (listed) {
        *function = *listed;
        return true;
    }
    Op op;
    if (!op_find(name, &op) || (op_traits(op)->internal && !op_traits(op)->for_builder))
        return false;
    const OpTraits *traits = op_traits(op);
    *function = (ModelFunction){traits->name,
                                traits->parameter_count,
                                traits->parameters,
                                op_result_count(op),
                                apply_row,
                                .is_op = true,
                                .op = op};
    return true;
}
