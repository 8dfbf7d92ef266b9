/* dtypec doctor. */
#include "runtime/doctor.h"

#include "base/escape.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/progress.h"

Status command_doctor(Invocation *invocation, Error *error) {
    static const char *const states[] = {
        [FINDING_OK] = "ok", [FINDING_MISSING] = "missing", [FINDING_FAILED] = "FAILED"};
    Checkup checkup;
    progress_begin("looking for libraries and running probes");
    doctor_examine(invocation->arena, &checkup);

    Text text = {invocation->arena};
    int failures = 0;
    for (int i = 0; i < checkup.findings.count; i++) {
        const Finding *finding = &checkup.findings.items[i];
        failures += finding->state == FINDING_FAILED;
        text_format(&text, "%-7s  %-8s  ", states[finding->state], finding->subject);
        escape_string(&text, finding->detail);
        text_put(&text, "\n");
    }
    if (!checkup.can_run)
        text_put(&text, "\nModels can be checked here, but no device can run them.\n");
    else if (failures)
        text_put(&text, "\nModels run here, but without what has failed.\n");
    TRY(console_print(&text, error));
    invocation->model_errors = failures + !checkup.can_run;
    return invocation->model_errors ? DTYPEC_BAD_MODEL : DTYPEC_OK;
}
