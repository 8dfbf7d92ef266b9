/* The attributes that change what a program does in ways that its syntax tree does not show.
 *
 * The rest need nothing here. They are hints, or like `packed`, `aligned` and `mode` they change a
 * type, whose size and offsets are asked of clang. A `destructor` runs after every graph. */
#include <string.h>

#include "analyzer/c/parse/lowering.h"

/* libclang has no names for most attributes. Its printer does, and spells each in one way whatever
 * macros and underscores the source has. */
static const char *print_declaration(Lowering *lowering, CXCursor declaration) {
    const Libclang *clang = lowering->clang;
    CXPrintingPolicy policy = clang->getCursorPrintingPolicy(declaration);
    clang->PrintingPolicy_setProperty(policy, CXPrintingPolicy_TerseOutput, true);
    clang->PrintingPolicy_setProperty(policy, CXPrintingPolicy_SuppressInitializers, true);
    const char *text = take_string(lowering, clang->getCursorPrettyPrinted(declaration, policy));
    clang->PrintingPolicy_dispose(policy);
    return text;
}

/* `start` is an attribute's name and the beginning of its arguments. */
static bool has_attribute(const char *declaration, const char *start) {
    static const char *const openers[] = {"__attribute__((", "[[gnu::"};
    for (int i = 0; i < COUNT_OF(openers); i++)
        for (const char *at = declaration; (at = strstr(at, openers[i]));) {
            at += strlen(openers[i]);
            if (strncmp(at, start, strlen(start)) == 0)
                return true;
        }
    return false;
}

const char *unsupported_attribute(Lowering *lowering, CXCursor declaration) {
    static const char *const names[] = {"cleanup", "alias", "weakref", "ifunc"};
    if (!lowering->clang->Cursor_hasAttrs(declaration))
        return NULL;
    /* What a declaration inherits is not printed with it. */
    const Libclang *clang = lowering->clang;
    const CXCursor all[] = {declaration, clang->getCanonicalCursor(declaration),
                            clang->getCursorDefinition(declaration)};
    for (int i = 0; i < COUNT_OF(all) && !clang->Cursor_isNull(all[i]); i++) {
        const char *text = print_declaration(lowering, all[i]);
        for (int j = 0; j < COUNT_OF(names); j++)
            if (has_attribute(text, names[j]))
                return arena_format(lowering->scratch, "the `%s` attribute", names[j]);
        if (strstr(text, " asm(\""))
            return "a name with an `asm` label";
    }
    return NULL;
}

void refuse_start_up_code(Lowering *lowering, CXCursor declaration) {
    static const struct {
        const char *start, *what;
    } hooks[] = {
        {"constructor", "the `constructor` attribute"},
        {"section(\".init_array", "the section `.init_array`"},
        {"section(\".preinit_array", "the section `.preinit_array`"},
        {"section(\".ctors", "the section `.ctors`"},
    };
    if (!lowering->clang->Cursor_hasAttrs(declaration))
        return;
    const char *text = print_declaration(lowering, declaration);
    for (int i = 0; i < COUNT_OF(hooks); i++) {
        if (!has_attribute(text, hooks[i].start))
            continue;
        CXSourceLocation name = lowering->clang->getCursorLocation(declaration);
        const char *message =
            arena_format(lowering->scratch,
                         "a model cannot use %s: call the function from the graph", hooks[i].what);
        add_message(lowering,
                    (CompilerMessage){false, span_between(lowering, name, name), message, true});
    }
}
