/* The functions of <string.h>, <stdio.h> and <stdarg.h> that parse/headers/ declares and
 * does not define. */
#include <limits.h>
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/bytes.h"
#include "analyzer/c/evaluate/layout.h"
#include "analyzer/c/evaluate/numbers.h"

/* ---- <string.h> --------------------------------------------------------------------------- */

static Cell measure_string(Call *call) {
    return integer_cell((int64_t)strlen(read_string(call, call->arguments[0])));
}

static Cell compare_strings(Call *call) {
    uint64_t length = call->count > 2 ? (uint64_t)read_integer(call, call->arguments[2]) : INT_MAX;
    int most = length < INT_MAX ? (int)length : INT_MAX;
    const char *a = read_string_up_to(call, call->arguments[0], most);
    int order = strncmp(a, read_string_up_to(call, call->arguments[1], most), (size_t)most);
    return integer_cell((order > 0) - (order < 0));
}

static Cell find_in_string(Call *call) {
    const char *whole = read_string(call, call->arguments[0]);
    const char *found = strstr(whole, read_string(call, call->arguments[1]));
    Cell pointer = call->arguments[0].value;
    pointer.offset += found ? (int)(found - whole) : 0;
    return found ? pointer : NULL_POINTER;
}

/* Writes `length` characters and a NUL, `skip` cells after where the first argument points. */
static Cell write_string(Call *call, size_t skip, const char *text, size_t length) {
    Machine *machine = call->machine;
    const Tree *tree = call->tree;
    Cell start = read_value(call, call->arguments[0]);
    machine->lost_track |= call->failed;
    if (call->failed)
        return POISON;
    spend(machine, tree, (int64_t)length);
    Cell pointer = start;
    pointer.offset += (int)skip;
    for (size_t i = 0; i <= length; i++, pointer.offset++) {
        require_access(machine, tree, pointer, 1);
        store(machine, tree, pointer, &char_type,
              integer_cell(i < length ? wrap_integer((uint8_t)text[i], &char_type) : 0));
    }
    return start;
}

static Cell copy_string(Call *call) {
    const char *text = read_string(call, call->arguments[1]);
    return write_string(call, 0, text, strlen(text));
}

static Cell append_string(Call *call) {
    size_t skip = strlen(read_string(call, call->arguments[0]));
    const char *text = read_string(call, call->arguments[1]);
    return write_string(call, skip, text, strlen(text));
}

/* ---- <stdarg.h> --------------------------------------------------------------------------- */

static const Type void_type = {TYPE_VOID};
static const Type address_type = {TYPE_POINTER, 1, .element = &void_type, .bytes = sizeof(void *)};

/* Each is put in an object of its own type, so va_arg is checked as any other access is. */
static Cell list_further_arguments(Call *call) {
    Machine *machine = call->machine;
    const Frame *frame = machine->frame;
    int first = frame->function->parameter_count;
    int count = frame->call ? frame->call_tree->count - 1 - first : 0;
    Cell list = new_temporary(machine, array_type(machine, &address_type, count), count);
    for (int i = 0; i < count; i++) {
        const Tree *tree = frame->call_tree->children[1 + first + i];
        const Type *type = tree->type;
        if (type->kind == TYPE_ARRAY || type->kind == TYPE_FUNCTION) {
            Type pointer = address_type;
            pointer.element = type->element ? type->element : type;
            type = arena_copy(machine->arena, &pointer, sizeof pointer);
        }
        Cell copy = new_temporary(machine, type, type->cells);
        store(machine, tree, copy, type, frame->arguments[first + i]);
        list.object->cells[i] = as_byte_pointer(machine, tree, copy, type);
    }
    return list;
}

/* Puts what the last argument lists in its place. */
static void spread_list(Call *call) {
    Arguments list = read_array(call, call->arguments[--call->count]), all = {0};
    for (int i = 0; i < call->count; i++)
        PUSH(call->machine->arena, &all, call->arguments[i]);
    for (int i = 0; i < list.count; i++) {
        Cell address = read_value(call, list.items[i]);
        if (!call->failed && (!points_to_data(address) || !address.object->cell_count))
            misdeclared(call);
        PUSH(call->machine->arena, &all,
             (Argument){call->failed ? POISON : cell_at(address.object, 0)});
    }
    call->arguments = all.items;
    call->count = all.count;
}

/* ---- <stdio.h> ---------------------------------------------------------------------------- */

/* The format is the last of the fixed arguments, but for a va_list. */
static Bytes format_call(Call *call) {
    bool takes_list = call->builtin->name[0] == 'v';
    if (takes_list)
        spread_list(call);
    return format_bytes(call, call->builtin->arity - 1 - takes_list);
}

static Cell print_to_buffer(Call *call, size_t room) {
    Bytes text = format_call(call);
    if (room)
        (void)write_string(call, 0, text.bytes, text.length < room ? text.length : room - 1);
    return integer_cell((int64_t)text.length);
}

static Cell print_to_string(Call *call) {
    return print_to_buffer(call, SIZE_MAX);
}

static Cell print_to_bounded_string(Call *call) {
    return print_to_buffer(call, (size_t)read_integer(call, call->arguments[1]));
}

/* Whether the value of `part` goes nowhere, if that of `whole` does not. */
static bool is_discarded(const Tree *whole, const Tree *part) {
    if (!whole || whole == part)
        return whole;
    bool passes_on = whole->kind == TREE_CONVERT || whole->kind == TREE_COMMA ||
                     whole->kind == TREE_CONDITIONAL || whole->kind == TREE_BINARY;
    for (int i = whole->kind == TREE_CONDITIONAL; passes_on && i < whole->count; i++)
        if (is_discarded(whole->children[i], part))
            return true;
    return false;
}

/* Nothing is printed. So the arguments need be constant only if the model uses the count. */
static Cell count_printed(Call *call) {
    if (is_discarded(call->machine->frame->statement, call->tree))
        return integer_cell(0);
    return integer_cell((int64_t)format_call(call).length);
}

static Cell put_character(Call *call) {
    return convert(call->machine, call->tree, read_value(call, call->arguments[0]),
                   call->tree->type, &byte_type);
}

static Cell succeed(Call *call) {
    (void)call;
    return integer_cell(0);
}

static const Builtin others[] = {

    {"strlen", 1, measure_string},
    {"strcmp", 2, compare_strings},
    {"strncmp", 3, compare_strings},
    {"strstr", 2, find_in_string},
    {"strcpy", 2, copy_string},
    {"strcat", 2, append_string},
    {"sprintf", 2, print_to_string},
    {"snprintf", 3, print_to_bounded_string},
    {"vsprintf", 3, print_to_string},
    {"vsnprintf", 4, print_to_bounded_string},
    {"printf", 1, count_printed},
    {"fprintf", 2, count_printed},
    {"vprintf", 2, count_printed},
    {"vfprintf", 3, count_printed},
    {"putchar", 1, put_character},
    {"fputc", 2, put_character},
    {"puts", 1, succeed},
    {"fputs", 2, succeed},
    {"fflush", 1, succeed},
    {"__dtypec_further_arguments", 0, list_further_arguments},
};

const Builtin *find_library_function(const char *name) {
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strcmp(others[i].name, name) == 0)
            return &others[i];
    return NULL;
}
