/* The findings of a check: as data, and in the formats of `dtypec check`.
 *
 *     for (size_t i = 0; i < dtypec_report_count(report); i++)
 *         puts(dtypec_report_finding(report, i)->message);
 *     dtypec_report_render(report, DTYPEC_FORMAT_SARIF, &text, &error);
 *
 * A report comes from a builder (builder.h), or starts empty and is given findings, which is how to
 * filter one or to join several. It copies whatever it is given, and belongs to one thread at a
 * time. `error` may be NULL. Strings are UTF-8.
 */
#ifndef DTYPEC_REPORT_H
#define DTYPEC_REPORT_H

#include <dtypec/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An expression in a source file. Lines and columns count from 1, and 0 is unknown. A column counts
 * the bytes of UTF-8 text, and the end is just past the expression. The strings may be NULL. */
typedef struct {
    const char *file;
    int line, column, end_line, end_column;
    const char *function;
} dtypec_span;

/* Of the code that a finding is about. Messages and fixes are worded in it. */
typedef enum { DTYPEC_LANGUAGE_C, DTYPEC_LANGUAGE_PYTHON } dtypec_language;

typedef enum { DTYPEC_SEVERITY_WARNING, DTYPEC_SEVERITY_ERROR } dtypec_severity;

typedef enum {
    DTYPEC_NOTE_CAUSE,  /* the likeliest place to be at fault */
    DTYPEC_NOTE_ORIGIN, /* where one of the dtypes was chosen */
    DTYPEC_NOTE_CALL,   /* a call that led to the finding, innermost first */
    DTYPEC_NOTE_RELATED,
} dtypec_note_kind;

typedef struct {
    dtypec_note_kind kind;
    const char *message;
    dtypec_span location;
} dtypec_note;

typedef struct {
    const char *message; /* "cast the input: x.to(torch.bfloat16)" */
    const char *operand; /* "x": the expression to cast, or NULL if the fix names none */
    dt_dtype dtype;      /* what to cast to, or DT_NO_DTYPE if the fix is not a cast */
} dtypec_fix;

/* A place where a finding's cause spoils ops, and how many. */
typedef struct {
    dtypec_span location;
    int count;
} dtypec_occurrence;

typedef struct {
    const char *name, *value;
} dtypec_setting;

typedef struct {
    const dtypec_setting *settings;
    size_t count;
} dtypec_configuration;

/* One cause, reported at the first op that it spoils. Fields are only ever added at the end: start
 * an initializer with DTYPEC_FINDING. */
typedef struct {
    size_t struct_size;
    dtypec_severity severity;
    const char *code; /* "operand-mismatch" */
    const char *message;
    dtypec_span location;
    dtypec_language language;
    const char *graph; /* or NULL */
    const char *scope; /* the module or scope that the op is in, or NULL */
    int in_library;    /* not 0 for a warning that only an installed library could fix */

    const dtypec_note *notes;
    size_t note_count;
    const dtypec_fix *fixes;
    size_t fix_count;
    const char *const *remarks; /* closing lines: "PyTorch would stop with: ..." */
    size_t remark_count;
    const dtypec_occurrence *occurrences; /* its own place included */
    size_t occurrence_count;

    /* The configurations in which it holds, and those in which it does not. */
    const dtypec_configuration *when, *unless;
    size_t when_count, unless_count;

    /* If `location` is in an installed library, the innermost call that is the user's own; else all
     * zeros. Every format then leads with this line, and has `location` as a note. */
    dtypec_span own_location;
} dtypec_finding;

#define DTYPEC_FINDING .struct_size = sizeof(dtypec_finding)

typedef struct dtypec_report dtypec_report;

DTYPEC_API dtypec_status dtypec_report_create(dtypec_report **report, dtypec_error *error);

/* NULL is ignored. */
DTYPEC_API void dtypec_report_free(dtypec_report *report);

DTYPEC_API size_t dtypec_report_count(const dtypec_report *report);

/* Lives as long as the report. NULL if there is no such finding. */
DTYPEC_API const dtypec_finding *dtypec_report_finding(const dtypec_report *report, size_t index);

/* How many causes were silenced by comments. Their findings are not in the report. */
DTYPEC_API size_t dtypec_report_silenced(const dtypec_report *report);

/* Labels and edits are not part of a dtypec_finding, so only a builder's own report renders them.
 */
DTYPEC_API dtypec_status dtypec_report_add(dtypec_report *report, const dtypec_finding *finding,
                                           dtypec_error *error);

/* As -Wno-CODE and -Werror, for the findings that it has by now. The first drops the warnings with
 * this code, and fails if there is no such code. The second makes every warning an error, unless it
 * is `in_library`. */
DTYPEC_API dtypec_status dtypec_report_silence(dtypec_report *report, const char *code,
                                               dtypec_error *error);
DTYPEC_API void dtypec_report_warnings_to_errors(dtypec_report *report);

/* A baseline is a file of accepted findings: see docs/baseline.md. `check` names what was checked:
 * the path of a file, optionally followed by "::" and any text, such as a test's name.
 *
 * The first drops the findings that the baseline accepts. `*stale`, unless it is NULL, is set to
 * the number of this check's entries that were not found. The second makes the findings this
 * check's entries, in place of those that it had, and drops them too. It creates the file if need
 * be. */
DTYPEC_API dtypec_status dtypec_report_apply_baseline(dtypec_report *report, const char *path,
                                                      const char *check, size_t *stale,
                                                      dtypec_error *error);
DTYPEC_API dtypec_status dtypec_report_write_baseline(dtypec_report *report, const char *path,
                                                      const char *check, dtypec_error *error);

/* Says why some of the code could not be checked. SARIF then marks the run as unsuccessful. */
DTYPEC_API dtypec_status dtypec_report_add_failure(dtypec_report *report, const char *message,
                                                   dtypec_error *error);

/* Gives the text that a file's lines and columns refer to, for a file that is not on disk or is not
 * saved as UTF-8. Any other file is read when the report is rendered. */
DTYPEC_API dtypec_status dtypec_report_set_source(dtypec_report *report, const char *file,
                                                  const char *text, size_t length,
                                                  dtypec_error *error);

typedef enum {
    DTYPEC_FORMAT_TEXT,
    DTYPEC_FORMAT_COLOR, /* text for a terminal */
    DTYPEC_FORMAT_JSON,
    DTYPEC_FORMAT_SARIF,
    DTYPEC_FORMAT_GITHUB, /* workflow commands, which GitHub Actions shows as annotations */
} dtypec_format;

/* `*text` lasts until the report is next rendered, or freed. Findings that are `in_library` are
 * listed apart in text and JSON, and left out of SARIF and of annotations. */
DTYPEC_API dtypec_status dtypec_report_render(dtypec_report *report, dtypec_format format,
                                              const char **text, dtypec_error *error);

#ifdef __cplusplus
}
#endif

#endif
