/* A finding of the client's own about the dtypes of some values. It is explained as a refused op is
 * (typing/refusal.c), so analyzer/causes/ cannot tell the two apart. For `loss.numpy()` of bf16:
 *
 *     error: numpy does not take this dtype: its input is bf16
 *     cause: bf16 comes from the parameter "head.weight"
 *     help: cast the input: loss.to(torch.float32) */
#include "analyzer/builder/arguments.h"
#include "analyzer/causes/cast.h"
#include "analyzer/rules/dtypes.h"
#include "analyzer/typing/lineage.h"

enum { MAX_VALUES = 64 };

typedef struct {
    Builder *core;
    const Site *site;
    dtypec_complaint given;
    Code code;                      /* CODE_COUNT for one of the client's own */
    CastOperand values[MAX_VALUES]; /* the culprit first */
    int count;
    const Finding *failure; /* behind a value of unknown type, or NULL */
} Complaint;

/* ---- Reading it --------------------------------------------------------------------------- */

static Status check_fields(const dtypec_complaint *given, Error *error) {
    TRY(code_check_spelling(given->code, error));
    if (given->value_count > MAX_VALUES)
        return FAIL(error, DTYPEC_BAD_INPUT, "a complaint has at most %d values", MAX_VALUES);
    if ((given->value_count && !given->values) || (given->note_count && !given->notes))
        return FAIL(error, DTYPEC_BAD_INPUT, "the values or the notes are NULL");
    if (!given->message && !given->value_count)
        return FAIL(error, DTYPEC_BAD_INPUT, "a complaint needs a message or a value");
    if ((unsigned)given->wanted >= DTYPE_COUNT || given->accepted & ~(DTypes)ANY)
        return FAIL(error, DTYPEC_BAD_INPUT, "a wanted or accepted dtype does not exist");
    return DTYPEC_OK;
}

static Status check_notes(const dtypec_builder *builder, const dtypec_complaint *given,
                          Error *error) {
    for (size_t i = 0; i < given->note_count; i++) {
        const dtypec_complaint_note *note = &given->notes[i];
        const SiteEntry *site;
        TRY(site_look_up(builder, note->site, &site, error));
        if (!note->message || (unsigned)note->kind > DTYPEC_NOTE_RELATED)
            return FAIL(error, DTYPEC_BAD_INPUT, "a note has no message, or is of no known kind");
    }
    return DTYPEC_OK;
}

static Status read_values(dtypec_builder *builder, Complaint *complaint, Error *error) {
    for (size_t i = 0; i < complaint->given.value_count; i++) {
        const dtypec_argument *argument = &complaint->given.values[i];
        if (argument->kind != DTYPEC_ARGUMENT_VALUE)
            return FAIL(error, DTYPEC_BAD_INPUT, "a complaint is about values, not numbers");
        ValueEntry entry;
        const SiteEntry *written;
        TRY(value_look_up(builder, argument->value, &entry, error));
        TRY(site_look_up(builder, argument->site, &written, error));
        if (edge_is_literal(entry.edge))
            return FAIL(error, DTYPEC_BAD_INPUT, "a complaint is about tensors, not literals");
        complaint->failure = complaint->failure ? complaint->failure : entry.failure;
        const char *role = argument->name ? argument->name : "operand";
        complaint->values[complaint->count++] =
            (CastOperand){entry.edge, arena_format(&builder->arena, "%s", role),
                          argument->site ? &written->spelling : NULL};
    }
    return DTYPEC_OK;
}

/* ---- Which value to cast, and to what ----------------------------------------------------- */

static DType culprit_dtype(const Complaint *complaint) {
    return complaint->values[0].edge->dtype;
}

/* The first value whose dtype is not the culprit's, or 0. */
static int find_other(const Complaint *complaint) {
    for (int i = 1; i < complaint->count; i++)
        if (complaint->values[i].edge->dtype != culprit_dtype(complaint))
            return i;
    return 0;
}

static bool is_mismatch(const Complaint *complaint) {
    return complaint->code == CODE_OPERAND_MISMATCH && find_other(complaint);
}

/* How strongly a value should keep its dtype, on a coarser scale than that of refusal.c. */
static int standing(const Complaint *complaint, const Edge *edge) {
    if (!dtype_is_float(edge->dtype))
        return 0;
    if (edge_parameter(edge))
        return 4;
    if (edge->dtype == hints_model_dtype(complaint->core->findings->hints))
        return 3;
    return edge->lineage.promotion ? 1 : 2;
}

static void choose_culprit(Complaint *complaint) {
    CastOperand *values = complaint->values;
    int other = find_other(complaint);
    if (standing(complaint, values[other].edge) < standing(complaint, values[0].edge)) {
        CastOperand first = values[0];
        values[0] = values[other];
        values[other] = first;
    }
    complaint->given.wanted = values[find_other(complaint)].edge->dtype;
}

/* The model's own dtype if that will do. A float is never advised to become an integer. */
static DType best_accepted(const Complaint *complaint) {
    static const DType exact[] = {DT_I64, DT_I32, DT_BOOL};
    static const DType inexact[] = {DT_F32, DT_BF16, DT_F16, DT_F64};
    DTypes accepted = complaint->given.accepted;
    for (int i = 0; among(culprit_dtype(complaint), EXACT) && i < COUNT_OF(exact); i++)
        if (among(exact[i], accepted))
            return exact[i];
    if (dtype_is_complex(culprit_dtype(complaint)))
        return DT_NO_DTYPE;
    DType model = hints_model_dtype(complaint->core->findings->hints);
    if (among(model, accepted))
        return model;
    for (int i = 0; i < COUNT_OF(inexact); i++)
        if (among(inexact[i], accepted))
            return inexact[i];
    return DT_NO_DTYPE;
}

static void offer_wanted_dtype(const Complaint *complaint, Finding *finding) {
    Cast cast = {.dtype =
                     complaint->given.wanted ? complaint->given.wanted : best_accepted(complaint)};
    if (!cast.dtype || cast.dtype == culprit_dtype(complaint))
        return;
    for (int i = 0; i < complaint->count; i++) {
        CastOperand value = complaint->values[i];
        if (value.edge->dtype == culprit_dtype(complaint))
            PUSH(complaint->core->arena, &cast.operands, value);
        else if (value.edge->dtype == cast.dtype && !cast.like.edge)
            cast.like = value;
    }
    offer_cast(complaint->core, finding, &cast);
}

/* ---- Wording it --------------------------------------------------------------------------- */

/* "f16 or bf16", or NULL if there are none or too many to list. */
static const char *list_dtypes(Arena *arena, DTypes set) {
    enum { MAX_LISTED = 5 };
    int left = __builtin_popcount(set);
    if (set == (FP8 | FLOATS) || set == (BOOL | FP8 | FLOATS))
        return set & BOOL ? "bool or a float" : "a float";
    if (!left || left > MAX_LISTED)
        return NULL;
    Text text = {arena};
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++) {
        if (!among(dtype, set))
            continue;
        left--;
        text_format(&text, "%s%s", dtype_name(dtype), left > 1 ? ", " : left ? " or " : "");
    }
    return text_string(&text);
}

static const char *word_message(const Complaint *complaint) {
    Arena *arena = complaint->core->arena;
    const char *op = complaint->site->op ? complaint->site->op : "this call";
    const char *role = complaint->values[0].role, *dtype = dtype_name(culprit_dtype(complaint));
    const CastOperand *other = &complaint->values[find_other(complaint)];
    if (is_mismatch(complaint))
        return arena_format(arena, "%s needs one dtype, but its %s is %s and its %s is %s", op,
                            role, dtype, other->role, dtype_name(other->edge->dtype));
    const char *accepted = list_dtypes(arena, complaint->given.accepted);
    if (accepted)
        return arena_format(arena, "%s needs its %s to be %s, but it is %s", op, role, accepted,
                            dtype);
    return arena_format(arena, "%s does not take this dtype: its %s is %s", op, role, dtype);
}

static Finding *begin_finding(const Complaint *complaint) {
    const dtypec_complaint *given = &complaint->given;
    bool is_own = complaint->code == CODE_COUNT;
    Finding *finding =
        report(complaint->core->findings, is_own ? CODE_BAD_ARGUMENT : complaint->code,
               complaint->site, "%s", given->message ? given->message : word_message(complaint));
    if (is_own) {
        finding->code = CODE_COUNT;
        finding->diagnostic.code = arena_format(finding->arena, "%s", given->code);
        finding->diagnostic.severity = given->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR;
    }
    return finding;
}

static Status add_notes(const dtypec_builder *builder, const dtypec_complaint *given,
                        Finding *finding, Error *error) {
    for (size_t i = 0; i < given->note_count; i++) {
        const dtypec_complaint_note *note = &given->notes[i];
        const SiteEntry *entry;
        TRY(site_look_up(builder, note->site, &entry, error));
        finding_note(finding, (NoteKind)note->kind, &entry->site, "%s", note->message);
    }
    return DTYPEC_OK;
}

static void explain_values(const Complaint *complaint, Finding *finding) {
    const Edge *edges[MAX_VALUES];
    for (int i = 0; i < complaint->count; i++) {
        edges[i] = complaint->values[i].edge;
        finding_label(finding, complaint->values[i].text, dtype_name(edges[i]->dtype));
    }
    explain_dtypes(complaint->core, finding, edges, complaint->count);
}

static Status complain(dtypec_builder *builder, void *context, Error *error) {
    const dtypec_complaint *const *request = context;
    if (!*request)
        return FAIL(error, DTYPEC_BAD_INPUT, "the complaint is NULL");
    Complaint complaint = {&builder->core};
    const dtypec_complaint *given = &complaint.given;
    TRY(read_sized_struct(*request, &complaint.given, sizeof *given, "DTYPEC_COMPLAINT", error));
    TRY(check_fields(given, error));
    TRY(check_notes(builder, given, error));
    TRY(read_values(builder, &complaint, error));
    TRY(site_for_op(builder, given->site, &complaint.site, error));
    if (complaint.failure)
        return DTYPEC_OK;
    if (!code_find(given->code, &complaint.code))
        complaint.code = CODE_COUNT;

    Finding *finding = begin_finding(&complaint);
    if (is_mismatch(&complaint) && !given->wanted)
        choose_culprit(&complaint);
    TRY(add_notes(builder, given, finding, error));
    explain_values(&complaint, finding);
    if (given->help)
        finding_fix(finding, "%s", given->help);
    else if (complaint.count && complaint.code != CODE_IMPLICIT_WIDENING) /* needs its promotion */
        offer_wanted_dtype(&complaint, finding);
    if (given->framework_message)
        finding_remark(finding, "%s would stop with: %s", rules_framework(builder->core.rules),
                       given->framework_message);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_complain(dtypec_builder *builder, const dtypec_complaint *complaint,
                                      dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, complain, (void *)&complaint, error);
}
