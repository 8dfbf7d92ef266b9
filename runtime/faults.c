/* Checks that kernels make: of an index, a divisor or an assertion.
 *
 * A kernel cannot stop a run. The first one whose check fails writes the check's id into a Fault in
 * the device's memory, and goes on with a safe value, such as index 0. Kernels that write a state
 * look at the Fault first, and do nothing if it is set. The host reads it when it can wait. */
#include <inttypes.h>

#include "runtime/executable.h"

_Static_assert(sizeof(Fault) <= DTYPEC_FAULT_BYTES, "a caller's record must hold a Fault");

Status fault_clear(Executable *executable, Error *error) {
    Backend *backend = executable->backend;
    if (!executable->plan->can_fault)
        return DTYPEC_OK;
    return backend->clear(backend, executable->fault.address, sizeof(Fault), error);
}

Status fail_assertion(Executable *executable, const Node *assertion, Error *error) {
    return FAIL(error, DTYPEC_BAD_INPUT, "%s failed: %s",
                node_label(executable->temporary, assertion), assertion->attributes.name);
}

/* NULL if there is none: the record may be the caller's. */
static const Value *find_check(const Executable *executable, uint64_t site) {
    const IrProgram *program = executable->plan->program;
    const Value *value =
        site < (uint64_t)program->values.count ? program->values.items[site] : NULL;
    return value && (value->kind == VALUE_CHECK_INDEX || value->kind == VALUE_CHECK_NONZERO) ? value
                                                                                             : NULL;
}

static Status describe(Executable *executable, Fault fault, Error *error) {
    const Value *check = find_check(executable, fault.site);
    if (!check)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the fault record was not zero at first, or another executable has written it");
    if (check->node->op == OP_ASSERT)
        return fail_assertion(executable, check->node, error);
    const char *label = node_label(executable->temporary, check->node);
    if (check->kind == VALUE_CHECK_NONZERO)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s divides an integer by zero", label);
    if (check->node->op == OP_INDEX_PUT && check->node->operands[1]->dtype == DT_BOOL)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has %" PRId64 " values, which is not how many its mask selects", label,
                    fault.extent - 1);
    return FAIL(error, DTYPEC_BAD_INPUT,
                "%s was given the index %" PRId64 ", which is out of range for %" PRId64 " places",
                label, fault.index, fault.extent);
}

Status fault_report(Executable *executable, Error *error) {
    Backend *backend = executable->backend;
    if (!executable->plan->can_fault || is_dry_run(backend))
        return DTYPEC_OK;
    Fault fault;
    TRY(backend->copy(backend, TO_HOST, (char *)&fault, executable->fault.address, sizeof fault,
                      error));
    return fault.site ? describe(executable, fault, error) : DTYPEC_OK;
}
