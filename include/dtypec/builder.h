/* Builds and checks a graph in your program, one op at a time. It needs no model file and no
 * libclang. docs/builder.md is the guide, and examples/build_graph.c a whole program.
 *
 *     dtypec_builder_create(&(dtypec_builder_options){DTYPEC_BUILDER_OPTIONS}, &builder, &error);
 *     dtypec_builder_site(builder, &(dtypec_location){DTYPEC_HERE}, &site, &error);
 *     dtypec_builder_apply(builder, site, "linear", arguments, 3, &result, 1, &error);
 *     dtypec_builder_finish(builder, &error);
 *     dtypec_builder_report(builder, &report, &error);
 *     dtypec_builder_model(builder, &model, &error);
 *
 * A function that can fail returns a status and describes the failure in `error`, which may be
 * NULL. Three statuses are common:
 *
 *     DTYPEC_BAD_MODEL      The model has an error. It goes into the report, and you may go on.
 *     DTYPEC_BAD_INPUT      The call itself was wrong, and has changed nothing.
 *     DTYPEC_OUT_OF_MEMORY  Later calls may fail in the same way. Free the builder.
 *
 * The builder copies what it is given, and reads no files. It belongs to one thread at a time, and
 * builders share nothing. Enumerations only ever grow at the end.
 */
#ifndef DTYPEC_BUILDER_H
#define DTYPEC_BUILDER_H

#include <dtypec/model.h>
#include <dtypec/report.h>
#include <dtypec/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dtypec_builder dtypec_builder;

/* Handles belong to one builder, which refuses any that it did not give out. 0 is none. */
typedef uint64_t dtypec_site;  /* a place in the source, with the calls that led to it */
typedef uint64_t dtypec_value; /* a tensor */
typedef uint64_t dtypec_mark;  /* a point to go back to */

/* A constant stands for itself. The numbers below DTYPEC_LEAST_CONSTANT are handles to formulas of
 * run-time sizes. Equal handles mean equal values: batch * 6 / 2 is the handle of 3 * batch. */
typedef int64_t dtypec_size;
#define DTYPEC_LEAST_CONSTANT (-(INT64_C(1) << 62))

/* ---- Builders ----------------------------------------------------------------------------- */

/* Zero means the default. Start the initializer with DTYPEC_BUILDER_OPTIONS, which records the size
 * of the struct so that later versions can add fields. */
typedef struct {
    size_t struct_size;
    const char *name;         /* of the graph; "graph" by default */
    dt_rules rules;           /* whose dtype rules it follows */
    dtypec_language language; /* of the sites; fixes are worded in it */

    /* A builder holds one rank's graph in one configuration. See dtypec_builders_report. */
    int rank, world_size;      /* rank 0 of 1 by default */
    const char *configuration; /* its name, such as "bf16", or NULL */
} dtypec_builder_options;

#define DTYPEC_BUILDER_OPTIONS .struct_size = sizeof(dtypec_builder_options)

/* `options` may be NULL. */
DTYPEC_API dtypec_status dtypec_builder_create(const dtypec_builder_options *options,
                                               dtypec_builder **builder, dtypec_error *error);

/* Its reports and models stay valid. NULL is ignored. */
DTYPEC_API void dtypec_builder_free(dtypec_builder *builder);

/* ---- Sites -------------------------------------------------------------------------------- */

/* Gives the text of a file, once, before the first site in it. Findings there can then quote their
 * lines and be silenced by comments. Where operands have sites with columns, a rendered report also
 * labels them, and gives a cast in C as edits. */
DTYPEC_API dtypec_status dtypec_builder_source(dtypec_builder *builder, const char *file,
                                               const char *text, size_t length,
                                               dtypec_error *error);

/* An expression. Lines and columns count from 1, columns count bytes, and `end_column` is just past
 * its end. Zero or NULL means unknown, but an `end_column` with no `end_line` is on `line`. Start
 * the initializer with DTYPEC_LOCATION or DTYPEC_HERE. */
typedef struct {
    size_t struct_size;
    const char *file;
    int line, column, end_line, end_column;
    const char *function; /* in which it stands */
    dtypec_site caller;   /* the call of that function */

    /* For an operand: how the user would write it, such as "self.fc.weight". By default, it is the
     * text that the columns enclose. */
    const char *text;

    /* For a tracer that translates another framework's ops. `op` is that framework's name for the
     * op, such as "addmm". If `is_formula` is not 0, the ops that are applied here spell one of its
     * kernels, so the casts and squares between them are not warned of. */
    const char *op;
    int is_formula;
} dtypec_location;

#define DTYPEC_LOCATION .struct_size = sizeof(dtypec_location)
#define DTYPEC_HERE DTYPEC_LOCATION, .file = __FILE__, .line = __LINE__, .function = __func__

/* A site may be used for any number of ops. Calls may nest 1,000 deep. */
DTYPEC_API dtypec_status dtypec_builder_site(dtypec_builder *builder,
                                             const dtypec_location *location, dtypec_site *site,
                                             dtypec_error *error);

/* ---- Run-time sizes ----------------------------------------------------------------------- */

/* As dt_dim_range: a size from `low` to `high`, both included. INT64_MAX is no bound. One name is
 * one size, and declaring it again narrows its range. */
DTYPEC_API dtypec_status dtypec_builder_dim(dtypec_builder *builder, const char *name, int64_t low,
                                            int64_t high, dtypec_size *size, dtypec_error *error);

typedef enum {
    DTYPEC_SIZE_ADD,
    DTYPEC_SIZE_SUBTRACT,
    DTYPEC_SIZE_MULTIPLY,
    DTYPEC_SIZE_DIVIDE,    /* as in C: toward zero */
    DTYPEC_SIZE_REMAINDER, /* as in C */
    DTYPEC_SIZE_MINIMUM,
    DTYPEC_SIZE_MAXIMUM,
    DTYPEC_SIZE_LESS,  /* 1 or 0 */
    DTYPEC_SIZE_EQUAL, /* 1 or 0 */
} dtypec_size_op;

/* The result is a constant wherever the ranges decide it. An overflow, a division by the constant 0
 * or a formula of too many terms is DTYPEC_BAD_INPUT. */
DTYPEC_API dtypec_status dtypec_builder_calculate(dtypec_builder *builder, dtypec_size_op op,
                                                  dtypec_size a, dtypec_size b, dtypec_size *result,
                                                  dtypec_error *error);

/* "12 * batch + 1". The text lives as long as the builder. */
DTYPEC_API dtypec_status dtypec_builder_size_text(dtypec_builder *builder, dtypec_size size,
                                                  const char **text, dtypec_error *error);

/* ---- Ops ---------------------------------------------------------------------------------- */

/* Each comment gives the member that holds the argument, and the parameters that take it. */
typedef enum {
    DTYPEC_ARGUMENT_ABSENT,   /* none: DT_NONE, an empty list, or 0, which means the default */
    DTYPEC_ARGUMENT_VALUE,    /* value: a tensor */
    DTYPEC_ARGUMENT_BOOL,     /* integer: a number; as a tensor, dt_bool */
    DTYPEC_ARGUMENT_INTEGER,  /* integer: a number, size or enumerator; as a tensor, dt_int */
    DTYPEC_ARGUMENT_REAL,     /* real: a number; as a tensor, dt_float */
    DTYPEC_ARGUMENT_SIZE,     /* size: as an integer, but it may be known only at run time */
    DTYPEC_ARGUMENT_DTYPE,    /* integer: a dtype */
    DTYPEC_ARGUMENT_DTYPE_OF, /* value: a dtype, taken from this tensor as by dt_dtype_of */
    DTYPEC_ARGUMENT_STRING,   /* string: a name, or an enumerator by its name: "DT_MEAN" */
    DTYPEC_ARGUMENT_SIZES,    /* sizes, count: a shape, axes or other integers */
    DTYPEC_ARGUMENT_REALS,    /* reals, count: the values of a constant */
    DTYPEC_ARGUMENT_LIST,     /* items, count: tensors */
} dtypec_argument_kind;

typedef struct dtypec_argument {
    dtypec_argument_kind kind;
    int count;
    union {
        dtypec_value value;
        int64_t integer;
        double real;
        dtypec_size size;
        const char *string;
        const dtypec_size *sizes;
        const double *reals;
        const struct dtypec_argument *items;
    };
    const char *name; /* of the parameter; NULL for the one after the previous argument's */
    dtypec_site site; /* where and how the user wrote it, or 0 */
} dtypec_argument;

/* For initializers: {DTYPEC_SIZES(2, 2), .name = "stride"} */
// clang-format off
#define DTYPEC_VALUE(x) .kind = DTYPEC_ARGUMENT_VALUE, .value = (x)
#define DTYPEC_BOOL(x) .kind = DTYPEC_ARGUMENT_BOOL, .integer = (x)
#define DTYPEC_INTEGER(x) .kind = DTYPEC_ARGUMENT_INTEGER, .integer = (x)
#define DTYPEC_REAL(x) .kind = DTYPEC_ARGUMENT_REAL, .real = (x)
#define DTYPEC_SIZE(x) .kind = DTYPEC_ARGUMENT_SIZE, .size = (x)
#define DTYPEC_DTYPE(x) .kind = DTYPEC_ARGUMENT_DTYPE, .integer = (x)
#define DTYPEC_STRING(x) .kind = DTYPEC_ARGUMENT_STRING, .string = (x)
#define DTYPEC_SIZES(...) .kind = DTYPEC_ARGUMENT_SIZES, \
    .count = sizeof((dtypec_size[]){__VA_ARGS__}) / sizeof(dtypec_size), \
    .sizes = (dtypec_size[]){__VA_ARGS__}
// clang-format on

/* A value and its type. */
typedef struct {
    dtypec_value value;
    dt_dtype dtype; /* DT_NO_DTYPE if an error has left it unknown */
    int is_weak;    /* a literal, or a tensor that JAX keeps weakly typed */
    int rank;
    dtypec_size shape[DTYPEC_MAX_RANK];
} dtypec_result;

/* Calls the function of model.h whose name is "dt_" and then `op`. That may be any op, source or
 * sink, or one of "float", "int", "bool", "expect", "assume_range", "assert", "scope_begin",
 * "scope_end", "autocast_begin" and "autocast_end". Arguments go by position or by name, as its
 * parameters or the fields of its `_args` struct do. One that is left out is absent.
 *
 * `op` may also be "send" or "recv", which model.h lacks: see docs/builder.md.
 *
 * The results fill `results`, which has room for `capacity`. Any room that is left is zeroed,
 * and after DTYPEC_BAD_INPUT all of it is.
 *
 * If the op is refused, the status is DTYPEC_BAD_MODEL and `error` has the finding's message. The
 * results are then values of unknown type. An op on such a value fails in the same way, but adds no
 * finding, so one mistake is reported once. */
DTYPEC_API dtypec_status dtypec_builder_apply(dtypec_builder *builder, dtypec_site site,
                                              const char *op, const dtypec_argument *arguments,
                                              size_t count, dtypec_result *results, size_t capacity,
                                              dtypec_error *error);

/* Answers as dtypec_builder_apply would, but adds no op and no finding, and the results have types
 * but no values. `conversions` may be NULL, or have room for `count`. It gets the dtype to which
 * autocast or promotion converts each argument that is a tensor, even if the op is then refused,
 * and DT_NO_DTYPE for any other. */
DTYPEC_API dtypec_status dtypec_builder_preview(dtypec_builder *builder, const char *op,
                                                const dtypec_argument *arguments, size_t count,
                                                dtypec_result *results, size_t capacity,
                                                dt_dtype *conversions, dtypec_error *error);

/* The type of a value that you already have. */
DTYPEC_API dtypec_status dtypec_builder_describe(dtypec_builder *builder, dtypec_value value,
                                                 dtypec_result *result, dtypec_error *error);

/* ---- Branches and loops ------------------------------------------------------------------- */

/* These are decided at run time. Each is three calls, with ops between them, and they may nest:
 *
 *     if(condition)   ...   else(first arm's values)   ...   end_if(second arm's values)
 *     loop(first values)   ...   while(condition)   ...   end_loop(next values)
 *
 * A value that is made in an arm, or in a loop's body, is refused once that has ended. Only the
 * results leave it, and inputs, parameters and states. Scopes that begin in it end with it.
 *
 * A condition is a tensor of one element, a number or a size, and holds if it is not 0. The values
 * are tensors or numbers. A value's `name`, which may be NULL, is what findings call it. There are
 * `count` results, and as many values in both calls.
 *
 * The two values of a result must agree in dtype and shape. Those that do not have one finding
 * between them, and their results are of unknown type. After DTYPEC_BAD_MODEL a call has still done
 * its work, so go on to the next. */

DTYPEC_API dtypec_status dtypec_builder_if(dtypec_builder *builder, dtypec_site site,
                                           const dtypec_argument *condition, dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_else(dtypec_builder *builder, const dtypec_argument *values,
                                             size_t count, dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_end_if(dtypec_builder *builder,
                                               const dtypec_argument *values, size_t count,
                                               dtypec_result *results, dtypec_error *error);

/* `carries` gets the values as they are at the start of any trip. Each has the dtype and shape of
 * its first value, and is not weak. The ops up to dtypec_builder_while run before every trip and
 * after the last, and `results` gets the carries as they are then. */
DTYPEC_API dtypec_status dtypec_builder_loop(dtypec_builder *builder, dtypec_site site,
                                             const dtypec_argument *values, size_t count,
                                             dtypec_result *carries, dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_while(dtypec_builder *builder,
                                              const dtypec_argument *condition,
                                              dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_end_loop(dtypec_builder *builder,
                                                 const dtypec_argument *values, size_t count,
                                                 dtypec_result *results, dtypec_error *error);

/* ---- Going on after an error -------------------------------------------------------------- */

/* The code of the error behind the last DTYPEC_BAD_MODEL, such as "operand-mismatch", or "". */
DTYPEC_API const char *dtypec_builder_error_code(const dtypec_builder *builder);

/* Gives a value to use in place of `unknown`, with a type that you choose, so that the rest of the
 * model is checked too. The report knows which errors follow from that choice. */
DTYPEC_API dtypec_status dtypec_builder_recover(dtypec_builder *builder, dtypec_value unknown,
                                                dt_dtype dtype, const dtypec_size *shape, int rank,
                                                dtypec_result *result, dtypec_error *error);

/* dtypec_builder_rewind takes back the ops and findings since the mark. The values and marks that
 * were made since are then refused. Sites, sizes and hints stay, and so does the mark itself. */
DTYPEC_API dtypec_status dtypec_builder_mark(dtypec_builder *builder, dtypec_mark *mark,
                                             dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_rewind(dtypec_builder *builder, dtypec_mark mark,
                                               dtypec_error *error);

/* An error that you found yourself, such as a refusal by the framework that you are tracing. Its
 * code is yours to choose, from lower-case letters, digits, - and _. */
DTYPEC_API dtypec_status dtypec_builder_add_error(dtypec_builder *builder, dtypec_site site,
                                                  const char *code, const char *message,
                                                  dtypec_error *error);

typedef struct {
    dtypec_note_kind kind;
    dtypec_site site;
    const char *message;
} dtypec_complaint_note;

/* An error or a warning that you found yourself, about the dtypes of some values. Zero or NULL
 * means none. Start the initializer with DTYPEC_COMPLAINT. */
typedef struct {
    size_t struct_size;
    dtypec_site site;
    const char *code; /* one of dtypec's, or your own as for dtypec_builder_add_error */

    /* At most 64 tensors, the culprit first. An argument's `name` is its role, such as "query". For
     * an "operand-mismatch" with no `wanted`, the builder chooses the culprit. */
    const dtypec_argument *values;
    size_t value_count;

    int is_warning;      /* for a code of your own; dtypec's have their severity */
    uint32_t accepted;   /* the dtypes that the culprit may have, each as the bit 1 << dtype */
    dt_dtype wanted;     /* to cast it to; by default, the best of those */
    const char *message; /* by default, it is worded from the site's `op` and the fields above */
    const char *help;    /* in place of the cast */
    const char *framework_message; /* with which the framework would stop */

    const dtypec_complaint_note *notes; /* they come before the notes on the values */
    size_t note_count;
} dtypec_complaint;

#define DTYPEC_COMPLAINT .struct_size = sizeof(dtypec_complaint)

/* Adds a finding that is explained, grouped by its cause and silenced as a refused op's is. If a
 * value is of unknown type, it adds nothing. */
DTYPEC_API dtypec_status dtypec_builder_complain(dtypec_builder *builder,
                                                 const dtypec_complaint *complaint,
                                                 dtypec_error *error);

/* Whether a comment silences this code at the site, or at a call that led to it. */
DTYPEC_API dtypec_status dtypec_builder_is_silenced(dtypec_builder *builder, dtypec_site site,
                                                    const char *code, int *answer,
                                                    dtypec_error *error);

/* ---- Hints -------------------------------------------------------------------------------- */

/* A tracer knows more than the graph shows. Hints never change which ops are refused. They decide
 * which tensor is blamed, and what a fix in Python calls it. */

/* An input or a weight that the model has, whether or not an op reads it. A tied weight has several
 * names, of which the first is the one that it is declared by. Dots in names show the submodules.
 * In C, and under JAX's rules, what the graph declares needs no such hint. */
DTYPEC_API dtypec_status dtypec_builder_hint_tensor(dtypec_builder *builder, dtypec_role role,
                                                    const char *const *names, size_t count,
                                                    dt_dtype dtype, int rank, dtypec_error *error);

/* The float dtype that the weights so far were meant to have. With no weights, it is the one that
 * all float inputs have, or else DT_NO_DTYPE. Where it meets another, that one is blamed. So it is
 * a good dtype to recover with. */
DTYPEC_API dtypec_status dtypec_builder_model_dtype(dtypec_builder *builder, dt_dtype *dtype,
                                                    dtypec_error *error);

/* `text` is an expression on the site's line: for this value, or for the module with this dotted
 * path, which is "" for the whole model. The site may be an op's, or that of any of its callers. */
DTYPEC_API dtypec_status dtypec_builder_hint_value(dtypec_builder *builder, dtypec_site site,
                                                   dtypec_value value, const char *text,
                                                   dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_hint_module(dtypec_builder *builder, dtypec_site site,
                                                    const char *path, const char *text,
                                                    dtypec_error *error);

/* The file belongs to an installed library. Fixes then avoid it, and a warning whose place and
 * cause are both in such files is `in_library`. */
DTYPEC_API dtypec_status dtypec_builder_hint_library(dtypec_builder *builder, const char *file,
                                                     dtypec_error *error);

/* ---- Finishing ---------------------------------------------------------------------------- */

/* Makes the checks that need the whole graph. Nothing can be added afterwards. If the model has an
 * error anywhere, the status is DTYPEC_BAD_MODEL, and `error` has the first with its place. */
DTYPEC_API dtypec_status dtypec_builder_finish(dtypec_builder *builder, dtypec_error *error);

/* The errors and warnings of a finished builder. Free the report with dtypec_report_free. */
DTYPEC_API dtypec_status dtypec_builder_report(dtypec_builder *builder, dtypec_report **report,
                                               dtypec_error *error);

/* The graph of a finished builder that has no errors and is its world's only rank, as a model for
 * dtypec_model_free, or as the content of a .dtg file, which lives as long as the builder. */
DTYPEC_API dtypec_status dtypec_builder_model(dtypec_builder *builder, dtypec_model **model,
                                              dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builder_serialize(dtypec_builder *builder, const void **bytes,
                                                  size_t *length, dtypec_error *error);

/* ---- Ranks and configurations ------------------------------------------------------------- */

/* Gives the rank in the builder's options. If ranks then turn out to issue different collectives,
 * the finding points to the first site that asked. */
DTYPEC_API dtypec_status dtypec_builder_rank(dtypec_builder *builder, dtypec_site site, int *rank,
                                             dtypec_error *error);

/* One report for several finished builders. Those whose configurations have one name are a world,
 * and must hold each of its ranks once. The collectives of its ranks are matched with each other.
 * A finding that holds only in some configurations says which. */
DTYPEC_API dtypec_status dtypec_builders_report(dtypec_builder *const *builders, size_t count,
                                                dtypec_report **report, dtypec_error *error);

/* As dtypec_builder_model and dtypec_builder_serialize, for the ranks of one world. Collectives
 * that do not match are an error. The bytes live as long as the first builder. */
DTYPEC_API dtypec_status dtypec_builders_model(dtypec_builder *const *builders, size_t count,
                                               dtypec_model **model, dtypec_error *error);
DTYPEC_API dtypec_status dtypec_builders_serialize(dtypec_builder *const *builders, size_t count,
                                                   const void **bytes, size_t *length,
                                                   dtypec_error *error);

#ifdef __cplusplus
}
#endif

#endif
