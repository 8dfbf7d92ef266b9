#include "tests/rules/recording.h"

#include <criterion/criterion.h>
#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "tests/rules/soundness.h"

enum { LARGEST_RECORDING = 4 << 20, MAX_LOGGED = 30 };

static const char *const other_kinds[] = {"dt_bool", "dt_int", "dt_float", "DT_NONE"};

/* ---- Kinds ---------------------------------------------------------------------------------- */

OperandKind kind_of(OperandType tensor) {
    int group = 2 * tensor.weak + (tensor.form == FORM_SCALAR);
    return group * DTYPES_IN_GROUP + (int)tensor.dtype - DT_BOOL;
}

OperandKind kind_parse(const char *name) {
    for (int i = 0; i < COUNT_OF(other_kinds); i++)
        if (!strcmp(name, other_kinds[i]))
            return FIRST_LITERAL + i;
    bool weak = name[0] == '~';
    size_t length = strcspn(name + weak, "[");
    bool scalar = name[weak + length] == '[';
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++)
        if (strlen(dtype_name(dtype)) == length && !strncmp(dtype_name(dtype), name + weak, length))
            return kind_of((OperandType){scalar ? FORM_SCALAR : FORM_TENSOR, dtype, weak});
    cr_assert_fail("%s is no kind of operand", name);
    return ABSENT;
}

OperandType kind_type(OperandKind kind) {
    static const DType literals[] = {DT_BOOL, DT_I64, DT_F64};
    if (kind >= ABSENT)
        return (OperandType){FORM_ABSENT};
    if (kind >= FIRST_LITERAL)
        return (OperandType){FORM_LITERAL, literals[kind - FIRST_LITERAL]};
    int group = kind / DTYPES_IN_GROUP;
    return (OperandType){group % 2 ? FORM_SCALAR : FORM_TENSOR, DT_BOOL + kind % DTYPES_IN_GROUP,
                         .weak = group >= 2};
}

static void put_kind(Text *text, OperandKind kind) {
    OperandType type = kind_type(kind);
    if (kind >= FIRST_LITERAL)
        text_format(text, " %s", other_kinds[kind - FIRST_LITERAL]);
    else
        text_format(text, " %s%s%s", type.weak ? "~" : "", dtype_name(type.dtype),
                    type.form == FORM_SCALAR ? "[]" : "");
}

char letter_of(DType dtype, bool weak) {
    char letter = ".buvwxcsilmnhgfdyz"[dtype];
    return (char)(weak ? toupper(letter) : letter);
}

/* ---- Tables --------------------------------------------------------------------------------- */

typedef struct {
    bool has[OPERAND_KINDS];
} KindSet;

typedef struct {
    int count;
    KindSet leading[MAX_OPERANDS]; /* every operand but the last */
    char results[OPERAND_KINDS];   /* by the last operand */
} Row;

typedef struct {
    Strings labels;
    KindSet columns;
    ARRAY(Row) rows;
} Block;

struct Table {
    ARRAY(Block) blocks;
};

/* "bool,i8..i64" */
static KindSet parse_set(char *text) {
    KindSet set = {0};
    for (char *first; (first = strsep(&text, ","));) {
        char *dots = strstr(first, "..");
        if (dots)
            *dots = '\0';
        OperandKind last = kind_parse(dots ? dots + 2 : first);
        for (OperandKind kind = kind_parse(first); kind <= last; kind++)
            set.has[kind] = true;
    }
    return set;
}

static Row parse_row(char *line, const KindSet *columns) {
    Row row = {0};
    const char *letters = strsep(&line, ":");
    cr_assert(line, "a row has no colon: %s", letters);
    for (OperandKind kind = 0; kind < OPERAND_KINDS; kind++) {
        letters += strspn(letters, " ");
        row.results[kind] = NOT_RECORDED;
        if (columns->has[kind]) {
            cr_assert(*letters, "a row is too short");
            row.results[kind] = *letters++;
        }
    }
    cr_assert(!letters[strspn(letters, " ")], "a row is too long");
    for (char *set; (set = strtok_r(NULL, " ", &line));) {
        cr_assert_lt(row.count, MAX_OPERANDS - 1);
        row.leading[row.count++] = parse_set(set);
    }
    return row;
}

char *recording_read(Arena *arena, const char *file) {
    const char *path = arena_format(arena, SOURCE_DIR "/tests/rules/tables/%s", file);
    Bytes content;
    Error error;
    cr_assert(!file_read(arena, path, LARGEST_RECORDING, &content, &error), "%s", error.message);
    return arena_string(arena, content.bytes, content.length);
}

const Table *table_read(Arena *arena, const char *file) {
    Table *table = NEW(arena, Table);
    Block *block = NEW(arena, Block);
    char *text = recording_read(arena, file);
    for (char *line; (line = strtok_r(NULL, "\n", &text));) {
        if (!strncmp(line, "ops ", strlen("ops "))) {
            PUSH(arena, &table->blocks, (Block){0});
            block = &table->blocks.items[table->blocks.count - 1];
            line += strlen("ops ");
            for (char *label; (label = strsep(&line, " "));)
                PUSH(arena, &block->labels, label);
        } else if (!strncmp(line, "columns ", strlen("columns "))) {
            block->columns = parse_set(line + strlen("columns "));
        } else if (line[0] != '#') {
            PUSH(arena, &block->rows, parse_row(line, &block->columns));
        }
    }
    return table;
}

static void visit_row(const Row *row, Cell cell, void (*visit)(const Cell *, void *),
                      void *context) {
    int index = cell.count++;
    for (OperandKind kind = 0; kind < OPERAND_KINDS; kind++) {
        cell.operands[index] = kind;
        cell.result = row->results[kind];
        if (index < row->count && row->leading[index].has[kind])
            visit_row(row, cell, visit, context);
        else if (index == row->count && cell.result != NOT_RECORDED)
            visit(&cell, context);
    }
}

void table_visit(const Table *table, void (*visit)(const Cell *, void *), void *context) {
    for (int b = 0; b < table->blocks.count; b++) {
        const Block *block = &table->blocks.items[b];
        for (int label = 0; label < block->labels.count; label++)
            for (int row = 0; row < block->rows.count; row++)
                visit_row(&block->rows.items[row], (Cell){block->labels.items[label]}, visit,
                          context);
    }
}

static const Block *find_block(const Table *table, const char *label) {
    for (int b = 0; b < table->blocks.count; b++)
        for (int i = 0; i < table->blocks.items[b].labels.count; i++)
            if (!strcmp(table->blocks.items[b].labels.items[i], label))
                return &table->blocks.items[b];
    return NULL;
}

bool table_has(const Table *table, const char *label) {
    return find_block(table, label);
}

char table_find(const Table *table, const Cell *cell) {
    const Block *block = find_block(table, cell->label);
    for (int r = 0; block && r < block->rows.count; r++) {
        const Row *row = &block->rows.items[r];
        int matched = 0;
        while (matched < row->count && row->leading[matched].has[cell->operands[matched]])
            matched++;
        if (matched == row->count)
            return row->results[cell->operands[matched]];
    }
    return NOT_RECORDED;
}

/* ---- Asking the rules ----------------------------------------------------------------------- */

/* Reads "op/variant@autocast". The variant `to` says that the last operand is a dtype. */
static Question parse_label(const char *label, bool *takes_dtype) {
    static const char *const reductions[] = {
        [DT_SUM] = "sum", [DT_MEAN] = "mean", [DT_MAX] = "max", [DT_MIN] = "min"};
    char copy[64] = {0};
    char *autocast = strncpy(copy, label, sizeof copy - 1);
    char *variant = strsep(&autocast, "@");
    Question question = {.autocast = autocast ? dtype_parse(autocast) : DT_NO_DTYPE};
    if (!op_find(strsep(&variant, "/"), &question.op))
        cr_assert_fail("%s is no op", label);
    *takes_dtype = variant && !strcmp(variant, "to");
    for (dt_reduction reduction = DT_SUM; variant && reduction <= DT_MIN; reduction++)
        if (!strcmp(variant, reductions[reduction]))
            question.reduction = reduction;
    question.mode = variant && !strcmp(variant, "linear") ? DT_LINEAR : DT_NEAREST;
    return question;
}

Verdict judge_cell(dt_rules rules, const Cell *cell, Conversion *conversions) {
    bool takes_dtype;
    Question question = parse_label(cell->label, &takes_dtype);
    OperandType operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < cell->count; i++)
        operands[i] = kind_type(cell->operands[i]);
    question.rules = rules;
    question.operands = operands;
    question.operand_count = cell->count - takes_dtype;
    if (takes_dtype)
        question.requested = operands[cell->count - 1].dtype;
    if (question.op == OP_CONCAT && operands[cell->count - 1].form == FORM_ABSENT)
        question.operand_count--;
    return judge_soundly(&question, conversions);
}

Verdict tally_cell(Tally *tally, const Cell *cell) {
    Conversion conversions[MAX_OPERANDS];
    Verdict verdict = judge_cell(tally->rules, cell, conversions);
    char ours = letter_of(verdict.result, verdict.weak);
    if (cell->result == NO_KERNEL) {
        tally->unanswered++;
    } else if (ours == cell->result || (ours == REFUSED && cell->result == FOREIGN)) {
        tally->agreed++;
    } else if (tally->disagreed++ < MAX_LOGGED) {
        Arena arena = {0};
        Text operands = {&arena};
        for (int i = 0; i < cell->count; i++)
            put_kind(&operands, cell->operands[i]);
        cr_log_error("%s %s%s: recorded %c, but the rules say %c", rules_enumerator(tally->rules),
                     cell->label, text_string(&operands), cell->result, ours);
        arena_free(&arena);
    }
    return verdict;
}
