/* dtypec check */
#include "cli/checker.h"
#include "cli/report.h"

static void list_variants(Text *text, const char *path, const Analysis *analysis) {
    for (int i = 0; i < analysis->variants.count; i++) {
        const Variant *variant = &analysis->variants.items[i];
        report_text_location(text, (Location){path});
        text_put(text, ": ");
        report_text_variant(text, variant);
        text_put(text, variant->failed ? ": failed\n" : ": passed\n");
    }
}

/* A file that cannot be checked does not stop the others. The last such failure is returned, and
 * any before it are reported here. */
static Status check_files(Checker *checker, Text *listing, Error *error) {
    const Strings *files = &checker->invocation->arguments.files;
    Status status = DTYPEC_OK;
    for (int i = 0; i < files->count; i++) {
        Analysis analysis;
        Error failure = {0};
        Status outcome = checker_analyze(checker, files->items[i], &analysis, &failure);
        if (outcome) {
            if (status)
                console_report_failure(error);
            status = FAIL(error, outcome, "%s", failure.message);
            continue;
        }
        if (!analysis.variants.count && !analysis.diagnostics.count)
            console_say(listing->arena, "warning: %s has no DT_GRAPH", files->items[i]);
        list_variants(listing, files->items[i], &analysis);
    }
    return status;
}

static Status check(Checker *checker, Invocation *invocation, Error *error) {
    TRY(checker_begin(checker, invocation, error));
    Text listing = {invocation->arena};
    Status unchecked = check_files(checker, &listing, error);
    Status verdict = checker_finish(checker, unchecked ? NULL : error);
    if (invocation->arguments.verbose)
        console_report(&listing);
    return unchecked ? unchecked : verdict;
}

Status command_check(Invocation *invocation, Error *error) {
    Checker checker;
    Status status = check(&checker, invocation, error);
    if (invocation->arguments.format == FORMAT_JSON) {
        /* Even after a failure, so that a reader never meets half a document, or none. */
        Text text = {invocation->arena};
        text_put(&text, "{\"version\": 1, ");
        report_json(&text, &checker.diagnostics);
        text_put(&text, "}\n");
        TRY(console_print(&text, error));
    }
    return status;
}
