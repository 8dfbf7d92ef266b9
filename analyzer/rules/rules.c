/* Types one op under one framework's rules.
 *
 * The op's Rule is the framework's row for it, or else that of the op which ops.def says it is
 * LIKE, or else the default for its signature. The rule's fields then apply in turn, and any step
 * may refuse. For sum(x) with x in i8, under PyTorch's {USUAL, .lift = to_i64, AUTOCAST_TO_F32}:
 *
 *     autocast   changes only floats             i8
 *     mix        finds the values' common dtype  i8
 *     lift       changes that dtype              i64
 *     kernels    must include it                 they do
 *
 * The verdict is to cast x to i64, compute in i64, and give i64. */
#include "analyzer/rules/framework.h"

static const Framework *framework_of(dt_rules rules) {
    static const Framework *const frameworks[] = {
        [DT_TORCH] = &torch_framework,           [DT_JAX] = &jax_framework,
        [DT_JAX_X64] = &jax_x64_framework,       [DT_PADDLE] = &paddle_framework,
        [DT_NUMPY] = &numpy_framework,           [DT_STRICT] = &strict_framework,
        [DT_TORCH_2_16] = &torch_2_16_framework,
    };
    return (unsigned)rules < COUNT_OF(frameworks) ? frameworks[rules] : &strict_framework;
}

static const Rule *rule_of(const Framework *framework, Op op) {
    if (framework->amended && framework->amended[op].kernels)
        return &framework->amended[op];
    if (framework->rules[op].kernels)
        return &framework->rules[op];
    Op like = op_typed_like(op, framework->id);
    return like != op ? rule_of(framework, like) : &framework->defaults[op_traits(op)->signature];
}

static DType narrowed(const Framework *framework, DType dtype) {
    return framework->narrow ? framework->narrow(dtype) : dtype;
}

/* PyTorch looks for the widest from the left, and gives up at a small float of another dtype. */
static bool check_widest(Trial *trial) {
    const Question *question = trial->question;
    for (int i = 0; i < question->operand_count && question->operands[i].dtype != DT_F32; i++) {
        DType dtype = question->operands[i].dtype;
        if (among(dtype, FP8 | HALVES) && dtype != question->autocast)
            return refuse(trial, REFUSAL_UNSUPPORTED, i, -1);
    }
    return true;
}

static bool check_autocast(Trial *trial) {
    if (!trial->question->autocast)
        return true;
    if (trial->rule->autocast == AUTOCAST_FORBIDS)
        return refuse(trial, REFUSAL_AUTOCAST, -1, -1);
    return trial->rule->autocast != AUTOCAST_WIDEST || check_widest(trial);
}

/* Checks each operand on its own, and converts those that are not values. */
static bool check_operands(Trial *trial) {
    const Rule *rule = trial->rule;
    for (int i = 0; i < trial->question->operand_count; i++) {
        OperandType type = operand(trial, i);
        if (type.form == FORM_ABSENT)
            continue;
        DType dtype = own_dtype(trial, type);
        Role role = op_operand_role(trial->question->op, i, type.dtype);
        if (!among(dtype, trial->framework->dtypes))
            return refuse(trial, REFUSAL_UNSUPPORTED, i, -1);
        if (role == ROLE_VALUE &&
            among(own_dtype(trial, trial->question->operands[i]), rule->never))
            return refuse(trial, REFUSAL_UNSUPPORTED, i, -1);
        if (role == ROLE_CONDITION || role == ROLE_INDEX) {
            if (!refuse_unless_among(trial, i, rule->indices, REFUSAL_INDEX))
                return false;
            if (role == ROLE_CONDITION)
                dtype = DT_BOOL;
            else if (!among(dtype, INTEGERS))
                dtype = trial->framework->default_int;
        }
        trial->conversions[i].dtype = dtype;
    }
    return true;
}

static bool find_common(Trial *trial) {
    const Rule *rule = trial->rule;
    if (!(rule->mix ? rule->mix : trial->framework->promote)(trial))
        return false;
    if (rule->lift)
        trial->common.dtype = rule->lift(trial->common.dtype);
    trial->common.dtype = narrowed(trial->framework, trial->common.dtype);
    return refuse_unless_kernel(trial, rule->kernels);
}

static DType result_dtype(const Trial *trial) {
    const Question *question = trial->question;
    DType common = trial->common.dtype;
    switch (trial->result.rule) {
    case RESULT_REAL_PART: return dtype_real_part(common);
    case RESULT_POSITIONS: return trial->framework->position;
    case RESULT_CHOSEN:
        if (trial->result.domain == DOMAIN_BOOL)
            return DT_BOOL;
        return question->requested ? narrowed(trial->framework, question->requested) : common;
    default: return common;
    }
}

/* A norm reads float statistics and weights as they are, which loses nothing. */
static bool keeps_its_dtype(const Trial *trial, int index) {
    OperandType type = operand(trial, index);
    return op_operand(trial->question->op, index)->keeps_dtype && type.form != FORM_LITERAL &&
           dtype_is_float(type.dtype);
}

static bool type_computation(Trial *trial) {
    if (!find_common(trial))
        return false;
    for (int i = first_value(trial); i >= 0; i = next_value(trial, i))
        if (!keeps_its_dtype(trial, i))
            trial->conversions[i].dtype = trial->common.dtype;
    Verdict *verdict = &trial->verdict;
    verdict->computed = verdict->result = result_dtype(trial);
    if (trial->question->op == OP_CAST && operand(trial, 0).form == FORM_LITERAL)
        trial->conversions[0].dtype = verdict->result; /* so that it is rounded only once */
    verdict->weak = trial->common.weak && !trial->rule->strong && verdict->result != DT_BOOL;
    return true;
}

/* A framework may have an op on a dtype where the typed graph does not, as Paddle has the mean of
 * integers, or add a mask of integers to attention's scores. Those go by way of a float. */
static void fit_to_graph(Trial *trial) {
    Op op = trial->question->op;
    if (!domain_has(op_traits(op)->domain, trial->common.dtype))
        compute_in(trial, DT_F64);
    OperandType mask = operand(trial, 3);
    if (op == OP_ATTENTION && among(mask.dtype, INTEGERS | COMPLEX))
        trial->conversions[3].dtype = DT_F32;
}

/* What comes from outside arrives in the dtype that was declared, and is narrowed afterwards. */
static bool type_source(Trial *trial) {
    Op op = trial->question->op;
    DType requested = trial->question->requested;
    trial->common.dtype = requested;
    if (!refuse_unless_kernel(trial, trial->rule->kernels))
        return false;
    Verdict *verdict = &trial->verdict;
    verdict->result = narrowed(trial->framework, requested);
    verdict->computed = op == OP_INPUT || op == OP_PARAM ? requested : verdict->result;
    return true;
}

static bool try_rule(Trial *trial) {
    const Question *question = trial->question;
    if (!check_autocast(trial) || !check_operands(trial))
        return false;
    if (question->requested && !among(question->requested, trial->framework->dtypes))
        return refuse(trial, REFUSAL_UNSUPPORTED, -1, -1);
    if (op_traits(question->op)->family == FAMILY_SOURCE)
        return type_source(trial);
    if (first_value(trial) < 0)
        return true; /* a barrier */
    if (!type_computation(trial) || (trial->rule->then && !trial->rule->then(trial)))
        return false;
    fit_to_graph(trial);
    return true;
}

static bool is_blamed(const Trial *trial, DTypes dtypes) {
    const int blamed[] = {trial->verdict.culprit, trial->verdict.other};
    for (int i = 0; i < COUNT_OF(blamed); i++)
        if (blamed[i] >= 0 && among(own_dtype(trial, operand(trial, blamed[i])), dtypes))
            return true;
    return dtypes == ANY;
}

static const char *find_complaint(const Trial *trial) {
    for (const Complaint *complaint = trial->framework->complaints; complaint->text; complaint++)
        if ((complaint->op == trial->question->op || complaint->op == EVERY_OP) &&
            complaint->refusal == trial->verdict.refusal && is_blamed(trial, complaint->dtypes))
            return complaint->text;
    return NULL;
}

Verdict rules_judge(const Question *question, Conversion *conversions) {
    const Framework *framework = framework_of(question->rules);
    Question of_producer = *question;
    of_producer.op = op_producer(question->op);
    Trial trial = {
        .question = &of_producer,
        .framework = framework,
        .rule = rule_of(framework, question->op),
        .result = op_result(question->op),
        .conversions = conversions,
        .verdict = {.culprit = -1, .other = -1},
    };
    for (int i = 0; i < question->operand_count; i++)
        conversions[i] = (Conversion){DT_NO_DTYPE};

    bool accepted = try_rule(&trial);
    for (int i = 0; i < question->operand_count; i++) {
        OperandType type = operand(&trial, i);
        if (!accepted)
            conversions[i].dtype = type.dtype;
        conversions[i].by_autocast =
            type.form != FORM_ABSENT && question->operands[i].form != FORM_LITERAL &&
            type.dtype != question->operands[i].dtype && type.dtype == conversions[i].dtype;
    }
    if (!accepted && !trial.verdict.framework_says)
        trial.verdict.framework_says = find_complaint(&trial);
    return trial.verdict;
}

DType rules_literal_dtype(dt_rules rules, DType literal) {
    const Framework *framework = framework_of(rules);
    if (dtype_is_float(literal))
        return framework->default_float;
    return dtype_is_integer(literal) ? framework->default_int : literal;
}

bool rules_are_torch(dt_rules rules) {
    return rules == DT_TORCH || rules == DT_TORCH_2_16;
}

bool rules_are_jax(dt_rules rules) {
    return rules == DT_JAX || rules == DT_JAX_X64;
}

const char *rules_framework(dt_rules rules) {
    return framework_of(rules)->name;
}

const char *rules_enumerator(dt_rules rules) {
    return framework_of(rules)->enumerator;
}

const char *rules_operand_name(Op op, int index) {
    static const char *const ordinals[] = {"first operand", "second operand", "third operand",
                                           "fourth operand", "fifth operand"};
    const Parameter *operand = op_operand(op, index);
    if (operand && operand->noun)
        return operand->noun;
    return index >= 0 && index < COUNT_OF(ordinals) ? ordinals[index] : "later operand";
}
