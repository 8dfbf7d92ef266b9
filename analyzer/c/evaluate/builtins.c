#include "analyzer/c/evaluate/builtins.h"

#include <string.h>

static const Builtin *find_in_library(const char *name) {
    const Builtin *builtin = find_library_function(name);
    builtin = builtin ? builtin : find_bytes_function(name);
    return builtin ? builtin : find_math_function(name);
}

static const Builtin *find_builtin(Machine *machine, const Tree *tree,
                                   const FunctionDecl *function) {
    static const char prefix[] = "__builtin_";
    const Builtin **known = &machine->builtins[function->index];
    if (!*known)
        *known = find_question(function->name);
    if (!*known)
        *known = find_assertion(function->name);
    if (!*known)
        *known = find_op(machine->arena, function->name);
    if (!*known)
        *known = find_in_library(function->name);
    if (!*known && strncmp(function->name, prefix, strlen(prefix)) == 0)
        *known = find_in_library(function->name + strlen(prefix));
    if (!*known)
        halt(machine, CODE_UNSUPPORTED_C, tree,
             "`%s` has no definition here, and is not a function that dtypec knows",
             function->name);
    return *known;
}

void require_defined(Machine *machine, const Tree *tree, Cell value) {
    if (value.kind == CELL_FUNCTION && !value.function->body)
        (void)find_builtin(machine, tree, value.function);
}

/* An `_args` struct is spread into its fields, each of which is one cell. */
static void spread(Call *call, const Tree *tree, Cell record) {
    call->count = tree->type->cells;
    call->arguments = NEW_ARRAY(call->machine->arena, Argument, call->count);
    for (int i = 0; i < call->count; i++) {
        bool is_known = record.kind == CELL_POINTER;
        call->arguments[i] = (Argument){
            is_known ? cell_at(record.object, record.offset + i) : POISON, entry_at(tree, i)};
    }
}

Cell call_builtin(Machine *machine, const FunctionDecl *function, const Tree *tree,
                  const Cell *values) {
    const Builtin *builtin = find_builtin(machine, tree, function);
    Call call = {machine, builtin, function->name, tree, site_at(machine, tree), tree->count - 1};
    if (call.count == 1 && tree->children[1]->type->kind == TYPE_RECORD &&
        tree->children[1]->type->cells > 1) {
        spread(&call, tree->children[1], values[0]);
    } else {
        call.arguments = NEW_ARRAY(machine->arena, Argument, call.count);
        for (int i = 0; i < call.count; i++)
            call.arguments[i] = (Argument){values[i], tree->children[i + 1]};
    }
    if (call.count < builtin->arity)
        misdeclared(&call);
    Cell result = builtin->apply(&call);
    return call.failed ? POISON : result;
}
