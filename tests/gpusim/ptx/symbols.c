#include "ptx/parser.h"

#include <ctype.h>

enum { SHARED_GAP = 256 };

static const struct {
    const char *name;
    struct preset preset;
} special_registers[] = {
    {"%tid.x", {SPECIAL_THREAD, 0}},
    {"%tid.y", {SPECIAL_THREAD, 1}},
    {"%tid.z", {SPECIAL_THREAD, 2}},
    {"%ctaid.x", {SPECIAL_BLOCK, 0}},
    {"%ctaid.y", {SPECIAL_BLOCK, 1}},
    {"%ctaid.z", {SPECIAL_BLOCK, 2}},
    {"%ntid.x", {SPECIAL_BLOCK_SIZE, 0}},
    {"%ntid.y", {SPECIAL_BLOCK_SIZE, 1}},
    {"%ntid.z", {SPECIAL_BLOCK_SIZE, 2}},
    {"%nctaid.x", {SPECIAL_GRID_SIZE, 0}},
    {"%nctaid.y", {SPECIAL_GRID_SIZE, 1}},
    {"%nctaid.z", {SPECIAL_GRID_SIZE, 2}},
    {"%laneid", {SPECIAL_LANE}},
    {"%warpid", {SPECIAL_WARP}},
    {"%lanemask_eq", {SPECIAL_LANE_MASK, IS_EQUAL}},
    {"%lanemask_lt", {SPECIAL_LANE_MASK, IS_LESS}},
    {"%lanemask_le", {SPECIAL_LANE_MASK, IS_LESS | IS_EQUAL}},
    {"%lanemask_gt", {SPECIAL_LANE_MASK, IS_GREATER}},
    {"%lanemask_ge", {SPECIAL_LANE_MASK, IS_GREATER | IS_EQUAL}},
    {"%dynamic_smem_size", {SPECIAL_DYNAMIC_SHARED_SIZE}},
    {"WARP_SZ", {SPECIAL_NONE, WARP_SIZE}},
};

void symbol_declare(struct parser *parser, struct symbol symbol) {
    parser_check_memory(parser, ARRAY_PUSH(parser->symbols, symbol));
}

/* `index` says which one it is, if the symbol is a range of registers. */
static bool is_named(const struct symbol *symbol, const struct token *name, size_t *index) {
    size_t length = symbol->name->length;
    bool is_range = symbol->kind == SYMBOL_REGISTER && symbol->count;
    if ((is_range ? name->length <= length : name->length != length) ||
        memcmp(name->text, symbol->name->text, length) != 0)
        return false;
    *index = 0;
    for (size_t i = length; i < name->length; i++) {
        *index = *index * 10 + (size_t)(name->text[i] - '0');
        if (!isdigit((unsigned char)name->text[i]) || *index >= symbol->count)
            return false;
    }
    return true;
}

struct symbol symbol_find(struct parser *parser, const struct token *name) {
    for (size_t i = parser->symbols.count; i-- > 0;) {
        bool is_visible = i >= parser->function_start || i < parser->module_symbol_count;
        size_t index;
        if (is_visible && is_named(&parser->symbols.items[i], name, &index)) {
            struct symbol symbol = parser->symbols.items[i];
            symbol.value += index;
            return symbol;
        }
    }
    parser_fail(parser, "unknown name '%.*s'", TOKEN_TEXT(name));
    return (struct symbol){name};
}

struct symbol parse_symbol(struct parser *parser, enum symbol_kind kind) {
    static const char *const kind_names[] = {[SYMBOL_REGISTER] = "register",
                                             [SYMBOL_VARIABLE] = "variable",
                                             [SYMBOL_LABEL] = "label",
                                             [SYMBOL_TABLE] = "table of labels",
                                             [SYMBOL_FUNCTION] = "function"};
    const struct token *name = parse_name(parser);
    struct symbol symbol = symbol_find(parser, name);
    if (symbol.kind != kind)
        parser_fail(parser, "'%.*s' is not a %s", TOKEN_TEXT(name), kind_names[kind]);
    return symbol;
}

static int preset_row(struct parser *parser, struct preset preset) {
    struct kernel *kernel = parser->kernel;
    size_t i = 0;
    while (i < kernel->presets.count && (kernel->presets.items[i].special != preset.special ||
                                         kernel->presets.items[i].value != preset.value))
        i++;
    if (i == kernel->presets.count)
        parser_check_memory(parser, ARRAY_PUSH(kernel->presets, preset));
    return -1 - (int)i;
}

int literal_row(struct parser *parser, uint64_t value) {
    return preset_row(parser, (struct preset){SPECIAL_NONE, value});
}

/* A shared variable takes room only in the kernels that use it. */
static size_t place_shared(struct parser *parser, const struct symbol *symbol) {
    for (size_t i = 0; i < parser->shared_placements.count; i++)
        if (parser->shared_placements.items[i].name == symbol->name)
            return parser->shared_placements.items[i].address;

    /* It gets the alignment it asks for and no more, so that counting on more is caught. */
    struct kernel *kernel = parser->kernel;
    size_t address =
        align_up(kernel->dynamic_shared_address, 2 * symbol->alignment) + symbol->alignment;
    kernel->dynamic_shared_address = align_up(address + symbol->size, SHARED_GAP) + SHARED_GAP;
    kernel->static_shared_size =
        align_up(kernel->static_shared_size, symbol->alignment) + symbol->size;
    struct placement placement = {symbol->name, address};
    struct extent extent = {address, symbol->size};
    parser_check_memory(parser, ARRAY_PUSH(parser->shared_placements, placement) &&
                                    ARRAY_PUSH(kernel->shared_variables, extent));
    return address;
}

int named_row(struct parser *parser, const struct token *name) {
    for (size_t i = 0; i < COUNT_OF(special_registers); i++)
        if (token_is(name, special_registers[i].name))
            return preset_row(parser, special_registers[i].preset);

    struct symbol symbol = symbol_find(parser, name);
    if (symbol.kind == SYMBOL_REGISTER)
        return (int)symbol.value;
    if (symbol.kind != SYMBOL_VARIABLE)
        parser_fail(parser, "the address of '%.*s' cannot be taken", TOKEN_TEXT(name));
    if (symbol.space != SPACE_SHARED)
        return literal_row(parser, symbol.value);
    if (symbol.size == 0)
        return preset_row(parser, (struct preset){SPECIAL_DYNAMIC_SHARED_ADDRESS});
    return literal_row(parser, place_shared(parser, &symbol));
}
