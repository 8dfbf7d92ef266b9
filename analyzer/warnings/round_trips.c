/* A float that is narrowed and widened again, with nothing but views between. Both must be casts: a
 * promotion follows from some other operand's dtype, which is then the thing to look at. */
#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/warnings.h"

void warn_of_round_trip(Builder *builder, const Hazard *narrowing, const Site *widening,
                        DType wide) {
    const char *from = dtype_name(narrowing->operand->dtype),
               *narrow = dtype_name(narrowing->dtype);
    Finding *finding = report(builder->findings, CODE_PRECISION_ROUND_TRIP, narrowing->site,
                              "%s is narrowed to %s here, only to be widened to %s again: the "
                              "precision is lost, and nothing is saved",
                              from, narrow, dtype_name(wide));
    explain_origin(finding, narrowing->operand);
    finding->ends_in_formula = widening->is_formula;
    finding_note(finding, NOTE_RELATED, widening, "it is widened here");
    finding_fix(finding, "use the %s value there", from);
}

void inspect_round_trips(Builder *builder, const Application *application, Edge *result) {
    if (!only_moves_values(application->draft.op))
        return;
    const Edge *operand = application->operands[0];
    if (result->dtype == operand->dtype) {
        result->narrowing = operand->narrowing;
    } else if (operand->narrowing && is_wider_float(result->dtype, operand->dtype)) {
        warn_of_round_trip(builder, operand->narrowing, application->site, result->dtype);
    } else if (operand->wire && !operand->weak && is_wider_float(operand->dtype, result->dtype)) {
        Hazard narrowing = {application->site, operand, result->dtype};
        result->narrowing = arena_copy(builder->arena, &narrowing, sizeof narrowing);
    }
}
