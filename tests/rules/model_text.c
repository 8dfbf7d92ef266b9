#include "tests/rules/model_text.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

/* The shapes of recorder/ops.py, by letter. */
static const char *const shapes[] = {
    ['m'] = "4, 4", ['v'] = "4",  ['s'] = "4, 4, 4", ['i'] = "4, 4, 4, 4", ['h'] = "1, 4, 4, 8",
    ['r'] = "1, 4", ['l'] = "16", ['o'] = "1",       ['a'] = "1, 4, 4, 4",
};

/* In `arguments`, $ and a letter is the next operand, which has that shape unless it is 0-d; $t is
 * a dtype. # is a new name, and ! the label's reduction. */
static const struct {
    const char *ops, *arguments;
} calls[] = {
    {" input param state ", "(#, $t, dt_shape(4, 4))"},
    {" full ", "($t, dt_shape(4, 4), 1)"},
    {" constant ", "($t, dt_shape(4, 4), (const double[16]){1})"},
    {" arange ", "($t, 2)"},
    {" randn ", "($t, dt_shape(4, 4))"},
    {" cast ", "($m, $t)"},
    {" bitcast ", "($l, $t)"},
    {" sum mean max min any all norm prod logsumexp ", "($m, DT_ALL_AXES, false)"},
    {" var std ", "($m, DT_ALL_AXES, 1, false)"},
    {" leaky_relu elu celu glu ", "($m, 1)"},
    {" hardtanh ", "($m, 0, 1)"},
    {" prelu ", "($m, $v)"},
    {" argmax argmin ", "(dt_reshape($m, dt_shape(-1)), 0, false)"},
    {" cumsum softmax log_softmax ", "($m, 1)"},
    {" topk ", "($m, 4, 1).values"},
    {" topk_indices ", "($m, 4, 1).indices"},
    {" layer_norm ", "($m, $v, $v, 1e-5)"},
    {" rms_norm ", "($m, $v, 1e-5)"},
    {" group_norm ", "($s, 2, $v, $v, 1e-5)"},
    {" batch_norm ", "($m, $v, $v, $v, $v, 1e-5)"},
    {" linear ", "($m, $m, $v)"},
    {" conv ", "($i, $i, $v)"},
    {" attention ", "($h, $h, $h, $a)"},
    {" pool ", "($i, !, dt_shape(2, 2))"},
    {" cross_entropy ", "($m, $v)"},
    {" reshape ", "($m, dt_shape(-1))"},
    {" expand ", "($m, dt_shape(4, 4, 4))"},
    {" permute ", "($m, dt_axes(1, 0))"},
    {" transpose ", "($m, 0, 1)"},
    {" slice ", "($m, 0, 1, DT_END)"},
    {" pad ", "($m, 1, 1, 1, 1)"},
    {" concat ", "(dt_list($m, $m, $m), 0)"},
    {" embedding ", "($m, $v)"},
    {" index_select ", "($m, 0, $v)"},
    {" gather ", "($m, 0, $m)"},
    {" scatter scatter_add ", "($m, 0, $m, $m)"},
    {" index_add ", "($m, 0, $v, $m)"},
    {" index_put ", "($m, $v, $r)"},
    {" update_slice ", "($m, 0, $o, $r)"},
    {" all_reduce reduce_scatter ", "($m, !)"},
};

typedef struct {
    Text text;
    int names, outputs; /* given out so far */
} Writer;

static void put_enumerator(Writer *writer, const char *name) {
    text_put(&writer->text, "DT_");
    for (; *name; name++)
        text_format(&writer->text, "%c", toupper(*name));
}

static void put_new_name(Writer *writer) {
    text_format(&writer->text, "\"x%d\"", writer->names++);
}

/* A weak tensor can only be made from a literal. */
static void put_new_tensor(Writer *writer, OperandType type, char shape) {
    Text *text = &writer->text;
    if (type.weak) {
        text_format(text, "dt_expand(dt_%s(1)", dtype_is_float(type.dtype) ? "float" : "int");
    } else {
        text_put(text, "dt_input(");
        put_new_name(writer);
        text_put(text, ", ");
        put_enumerator(writer, dtype_name(type.dtype));
    }
    if (type.form == FORM_SCALAR)
        text_put(text, ", DT_SCALAR)");
    else
        text_format(text, ", dt_shape(%s))", shapes[(unsigned char)shape]);
}

static void put_operand(Writer *writer, const RecordedStep *step, int index, char shape) {
    static const char *const others[] = {"dt_bool(true)", "dt_int(2)", "dt_float(1.5)", "DT_NONE"};
    OperandKind kind = step->cell.operands[index];
    if (step->sources[index] != NEW_OPERAND)
        text_format(&writer->text, "s%d", step->sources[index]);
    else if (kind >= FIRST_LITERAL)
        text_put(&writer->text, others[kind - FIRST_LITERAL]);
    else if (shape == 't')
        put_enumerator(writer, dtype_name(kind_type(kind).dtype));
    else
        put_new_tensor(writer, kind_type(kind), shape);
}

static const char *arguments_of(Arena *arena, const char *op, const char *variant, Cell cell) {
    static const char *const matrices[] = {"()", "($m)", "($m, $m)", "($m, $m, $m)"};
    if (!strcmp(op, "matmul") && variant)
        return "($m, $m, $t)";
    if (!strcmp(op, "cross_entropy") && dtype_is_float(kind_type(cell.operands[1]).dtype))
        return "($m, $m)"; /* a float target holds probabilities */
    const char *word = arena_format(arena, " %s ", op);
    for (int i = 0; i < COUNT_OF(calls); i++)
        if (strstr(calls[i].ops, word))
            return calls[i].arguments;
    return matrices[cell.count < COUNT_OF(matrices) ? cell.count : 0];
}

static void put_call(Writer *writer, const RecordedStep *step, const char *op,
                     const char *variant) {
    text_format(&writer->text, "dt_%s", strcmp(op, "topk_indices") != 0 ? op : "topk");
    int index = 0;
    for (const char *at = arguments_of(writer->text.arena, op, variant, step->cell); *at; at++) {
        switch (*at) {
        case '$': put_operand(writer, step, index++, *++at); break;
        case '#': put_new_name(writer); break;
        case '!': put_enumerator(writer, variant ? variant : "sum"); break;
        default: text_append(&writer->text, at, 1);
        }
    }
}

static void put_step(Writer *writer, const RecordedStep *step, int number) {
    Text *text = &writer->text;
    char *autocast = arena_format(text->arena, "%s", step->cell.label);
    char *variant = strsep(&autocast, "@");
    const char *op = strsep(&variant, "/");
    if (autocast) {
        text_put(text, "dt_autocast_begin(");
        put_enumerator(writer, autocast);
        text_put(text, "); ");
    }
    text_format(text, "dt_tensor s%d = ", number);
    put_call(writer, step, op, variant);
    text_format(text, "; %sdt_output(\"%d\", s%d);\n", autocast ? "dt_autocast_end(); " : "",
                writer->outputs++, number);
}

const char *model_text(Arena *arena, dt_rules rules, const RecordedGraph *graphs) {
    Writer writer = {{arena}};
    text_put(&writer.text, "#include <dtypec/model.h>\n");
    text_format(&writer.text, "DT_GRAPH(recorded, %s) {\n", rules_enumerator(rules));
    for (int graph = 0; graph < GRAPHS; graph++) {
        text_put(&writer.text, "{\n");
        for (int step = 0; step < STEPS; step++)
            put_step(&writer, &graphs[graph].steps[step], step);
        text_put(&writer.text, "}\n");
    }
    text_put(&writer.text, "}\n");
    return text_string(&writer.text);
}
