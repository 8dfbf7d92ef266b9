/* Holds a call to a row. For `cdist(x1: T, x2: T) -> T; T: f32|f64; autocast f32`, on two f16:
 *
 *     autocast      changes the floats, if a region is open      f16, f16
 *     promotion     binds each ~variable                          there is none
 *     patterns      bind the other variables, or must match       T = f16
 *     constraints   must hold                                     f16 is not f32 or f64: refused
 *
 * A backward pass then takes the last three steps again, with the row's `backward` clauses. */
#include "analyzer/rules/signature.h"

/* ---- Functions of dtypes ------------------------------------------------------------------ */

/* The model language has no complex dtype of half precision. */
static DType complex_of(DType dtype) {
    return among(dtype, COMPLEX) ? dtype
           : dtype == DT_F64     ? DT_C128
           : dtype == DT_F32     ? DT_C64
                                 : DT_NO_DTYPE;
}

static DType float_of(DType dtype) {
    return among(dtype, EXACT) ? DT_F32 : dtype;
}

static DType long_of(DType dtype) {
    return among(dtype, EXACT) ? DT_I64 : dtype;
}

static DType wide_of(DType dtype) {
    return among(dtype, HALVES | FP8) ? DT_F32 : dtype;
}

const DTypeFunction *dtype_function_named(const char *name) {
    static const DTypeFunction functions[] = {
        {"real", dtype_real_part},
        {"complex", complex_of},
        {"float", float_of},
        {"long", long_of},
        {"wide", wide_of},
        {"autocast_f32", wide_of, true},
        {"autocast_lower", NULL, true},
    };
    for (int i = 0; i < COUNT_OF(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

static DType apply_function(const DTypeFunction *function, DType dtype, DType autocast) {
    if (function->needs_autocast && (!autocast || !among(dtype, FP8 | HALVES | F32)))
        return dtype;
    return function->apply ? function->apply(dtype) : autocast;
}

static DType evaluate(const DTypeFormula *formula, const RowVerdict *verdict) {
    DType dtype =
        formula->variable ? verdict->variables[formula->variable - 'A'] : formula->constant;
    if (formula->function)
        dtype = apply_function(formula->function, evaluate(formula->argument, verdict),
                               verdict->autocast);
    return !dtype && formula->otherwise ? evaluate(formula->otherwise, verdict) : dtype;
}

DType signature_result(const Row *row, const RowVerdict *verdict, int index) {
    int count = row->results.count;
    if (!count)
        return DT_NO_DTYPE;
    return evaluate(row->results.items[index < count ? index : count - 1], verdict);
}

/* ---- Choosing a row ----------------------------------------------------------------------- */

/* ATen's ops say `self` where PyTorch's functions say `input`, and some of linalg say `A`. */
static bool is_same_name(const char *parameter, const char *given) {
    return strcmp(parameter, given) == 0 ||
           (strcmp(parameter, "input") == 0 &&
            (strcmp(given, "self") == 0 || strcmp(given, "A") == 0));
}

const RowParameter *signature_parameter(const Row *row, const RowArgument *argument) {
    for (int i = 0; i < row->parameters.count; i++) {
        const RowParameter *parameter = &row->parameters.items[i];
        if (parameter->is_variadic ||
            (argument->name ? is_same_name(parameter->name, argument->name)
                            : i == argument->position))
            return parameter;
    }
    return NULL;
}

static bool is_tensor(const RowArgument *argument) {
    return !argument->is_dtype &&
           (argument->type.form == FORM_TENSOR || argument->type.form == FORM_SCALAR);
}

static bool holds(const Row *row, const RowCondition *condition, const RowCall *call) {
    bool is_region = call->autocast && strcmp(condition->parameter, "autocast") == 0;
    const char *const *words = (const char *[2]){is_region ? dtype_name(call->autocast) : "none"};
    for (int i = 0; i < call->count; i++) {
        const RowArgument *argument = &call->arguments[i];
        const RowParameter *parameter = signature_parameter(row, argument);
        const char *name = argument->name ? argument->name : parameter ? parameter->name : "";
        if (strcmp(name, condition->parameter) == 0)
            words = argument->words;
    }
    for (int i = 0; i < condition->words.count; i++)
        for (int j = 0; j < 2; j++)
            if (words[j] && strcmp(condition->words.items[i], words[j]) == 0)
                return true;
    return false;
}

static bool fits(const Row *row, const RowCall *call) {
    int release = call->rules == DT_TORCH_2_16 ? 2016 : 2010;
    if (release < row->since || (row->before && release >= row->before))
        return false;
    for (int i = 0; i < call->count; i++)
        if (is_tensor(&call->arguments[i]) && !signature_parameter(row, &call->arguments[i]))
            return false;
    for (int i = 0; i < row->conditions.count; i++)
        if (!holds(row, &row->conditions.items[i], call))
            return false;
    return true;
}

const Row *signature_choose(const Rows *rows, const RowCall *call) {
    for (int i = 0; i < rows->count; i++)
        if (fits(&rows->items[i], call))
            return &rows->items[i];
    return NULL;
}

/* ---- Judging ------------------------------------------------------------------------------ */

typedef struct {
    Arena *arena;
    const Row *row;
    const RowCall *call;
    Conversion *conversions;
    bool is_backward;                /* the pass that is being judged */
    int sources[ROW_VARIABLE_COUNT]; /* the argument that gave each variable its dtype */
    RowVerdict answer;
} Judge;

static bool refuse(Judge *judge, Refusal refusal, int culprit, int other) {
    judge->answer.verdict = (Verdict){refusal, .culprit = culprit, .other = other};
    return false;
}

/* "f32, f64, c64 or c128" */
static const char *spell_set(Arena *arena, DTypes set) {
    const char *text = "";
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++) {
        if (!among(dtype, set))
            continue;
        set &= ~((DTypes)1 << dtype);
        text = arena_format(arena, "%s%s%s", text,
                            !*text ? ""
                            : set  ? ", "
                                   : " or ",
                            dtype_name(dtype));
    }
    return text;
}

static bool refuse_outside(Judge *judge, int culprit, DTypes set) {
    enum { MOST_LISTED = 5 };
    bool is_index = set != U8 && !(set & ~(BOOL | U8 | I32 | I64));
    refuse(judge, is_index ? REFUSAL_INDEX : REFUSAL_UNSUPPORTED, culprit, -1);
    judge->answer.verdict.wanted =
        __builtin_popcount(set) > MOST_LISTED ? dtypes_describe(set) : spell_set(judge->arena, set);
    return false;
}

static DTypePattern pattern_of(const Judge *judge, int index) {
    const RowArgument *argument = &judge->call->arguments[index];
    const RowParameter *parameter = signature_parameter(judge->row, argument);
    if (!parameter || argument->type.form == FORM_ABSENT)
        return (DTypePattern){0};
    return judge->is_backward ? parameter->backward : parameter->pattern;
}

static bool is_eligible(const Judge *judge, int index) {
    const RowArgument *argument = &judge->call->arguments[index];
    return is_tensor(argument) && among(argument->type.dtype, FP8 | HALVES | F32) &&
           signature_parameter(judge->row, argument)->is_autocast;
}

/* PyTorch looks for the widest from the left, and gives up at a small float of another dtype. */
static bool find_widest(Judge *judge, DType *widest) {
    const RowCall *call = judge->call;
    for (int i = 0; i < call->count && *widest != DT_F32; i++) {
        if (!is_eligible(judge, i))
            continue;
        *widest = call->arguments[i].type.dtype;
        if (*widest != DT_F32 && *widest != call->autocast)
            return refuse_outside(judge, i, F32 | (DTypes)1 << call->autocast);
    }
    return true;
}

static bool apply_autocast(Judge *judge) {
    RowAutocast kind = judge->row->autocast;
    if (!judge->call->autocast || !kind)
        return true;
    if (kind == ROW_AUTOCAST_REFUSED)
        return refuse(judge, REFUSAL_AUTOCAST, -1, -1);
    DType dtype = kind == ROW_AUTOCAST_F16   ? DT_F16
                  : kind == ROW_AUTOCAST_F32 ? DT_F32
                                             : judge->call->autocast;
    if (kind == ROW_AUTOCAST_WIDEST && !find_widest(judge, &dtype))
        return false;
    for (int i = 0; i < judge->call->count; i++)
        if (is_eligible(judge, i) && judge->conversions[i].dtype != dtype)
            judge->conversions[i] = (Conversion){dtype, .by_autocast = true};
    return true;
}

/* The rule set promotes them as it does the parts of a concatenation. */
static bool promote(Judge *judge, int first) {
    const RowCall *call = judge->call;
    char variable = pattern_of(judge, first).formula->variable;
    OperandType *types = NEW_ARRAY(judge->arena, OperandType, call->count);
    for (int i = first; i < call->count; i++) {
        DTypePattern pattern = pattern_of(judge, i);
        if (pattern.promotes && pattern.formula->variable == variable)
            types[i] = (OperandType){call->arguments[i].type.form, judge->conversions[i].dtype};
    }
    Question question = {call->rules, .op = OP_CONCAT, .operand_count = call->count,
                         .operands = types};
    Verdict verdict = rules_judge(&question, NEW_ARRAY(judge->arena, Conversion, call->count));
    if (verdict.refusal) {
        judge->answer.verdict = verdict;
        return false;
    }
    judge->answer.variables[variable - 'A'] = verdict.result;
    judge->sources[variable - 'A'] = first;
    for (int i = call->count - 1; i >= first; i--)
        if (types[i].form != FORM_LITERAL && types[i].dtype == verdict.result)
            judge->sources[variable - 'A'] = i;
    return true;
}

/* The argument from which a formula has its value. It must have one. */
static int source_of(const Judge *judge, const DTypeFormula *formula) {
    DTypeFormula alone = *formula;
    alone.otherwise = NULL;
    if (!evaluate(&alone, &judge->answer))
        return source_of(judge, formula->otherwise);
    if (formula->function)
        return source_of(judge, formula->argument);
    return formula->variable ? judge->sources[formula->variable - 'A'] : -1;
}

static bool match(Judge *judge, int index) {
    DTypePattern pattern = pattern_of(judge, index);
    DType dtype = judge->conversions[index].dtype;
    if (pattern.promotes || judge->call->arguments[index].type.form == FORM_LITERAL ||
        among(dtype, pattern.set))
        return true;
    if (!pattern.formula)
        return !pattern.set || refuse_outside(judge, index, pattern.set);
    char variable = pattern.formula->variable;
    DType wanted = evaluate(pattern.formula, &judge->answer);
    if (!wanted && variable) {
        judge->answer.variables[variable - 'A'] = dtype;
        judge->sources[variable - 'A'] = index;
    }
    if (!wanted || wanted == dtype)
        return true;
    int source = source_of(judge, pattern.formula);
    bool is_mismatch = source >= 0 && judge->conversions[source].dtype == wanted && !pattern.set &&
                       is_tensor(&judge->call->arguments[source]);
    return is_mismatch ? refuse(judge, REFUSAL_MISMATCH, source, index)
                       : refuse_outside(judge, index, pattern.set | (DTypes)1 << wanted);
}

static bool judge_pass(Judge *judge) {
    for (int i = 0; i < judge->call->count; i++) {
        DTypePattern pattern = pattern_of(judge, i);
        if (pattern.promotes && !judge->answer.variables[pattern.formula->variable - 'A'] &&
            !promote(judge, i))
            return false;
    }
    for (int i = 0; i < judge->call->count; i++)
        if (!match(judge, i))
            return false;
    for (int i = 0; i < judge->row->constraints.count; i++) {
        const RowConstraint *constraint = &judge->row->constraints.items[i];
        DType dtype = evaluate(constraint->formula, &judge->answer);
        if (constraint->is_backward != judge->is_backward || !dtype ||
            among(dtype, constraint->set))
            continue;
        int source = source_of(judge, constraint->formula);
        return source < 0 ? refuse(judge, REFUSAL_UNSUPPORTED, -1, -1)
                          : refuse_outside(judge, source, constraint->set);
    }
    return true;
}

static bool reaches_backward_clauses(const Row *row, const RowCall *call) {
    for (int i = 0; i < call->count; i++) {
        const RowParameter *parameter = signature_parameter(row, &call->arguments[i]);
        if (parameter && parameter->leads_backward && call->arguments[i].has_gradient)
            return true;
    }
    for (int i = 0; i < row->parameters.count; i++)
        if (row->parameters.items[i].leads_backward)
            return false;
    return true;
}

static const char *find_message(const Judge *judge) {
    int culprit = judge->answer.verdict.culprit;
    for (int i = 0; i < judge->row->messages.count; i++) {
        const RowMessage *message = &judge->row->messages.items[i];
        if (culprit < 0 || among(judge->conversions[culprit].dtype, message->dtypes))
            return message->text;
    }
    return judge->answer.verdict.framework_says;
}

RowVerdict signature_judge(Arena *arena, const Row *row, const RowCall *call,
                           Conversion *conversions) {
    Judge judge = {arena, row, call, conversions,
                   .answer = {{.culprit = -1, .other = -1}, call->autocast}};
    for (int i = 0; i < call->count; i++)
        conversions[i] = (Conversion){call->arguments[i].type.dtype};
    bool is_accepted = apply_autocast(&judge) && judge_pass(&judge);
    if (call->is_backward) {
        /* A forward pass that is refused has had its own finding. */
        judge.is_backward = true;
        judge.answer.verdict.refusal = REFUSAL_NONE;
        is_accepted = !is_accepted || !reaches_backward_clauses(row, call) || judge_pass(&judge);
    }
    if (!is_accepted) {
        judge.answer.verdict.framework_says = find_message(&judge);
        return judge.answer;
    }
    for (int i = 0; !call->is_backward && i < call->count; i++) {
        DTypePattern pattern = pattern_of(&judge, i);
        if (pattern.promotes)
            conversions[i].dtype = judge.answer.variables[pattern.formula->variable - 'A'];
    }
    return judge.answer;
}
