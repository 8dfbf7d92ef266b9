#include "analyzer/wording.h"

#include <ctype.h>

#include "analyzer/rules/rules.h"

typedef struct {
    const char *module;        /* as it is usually imported */
    const char *cast;          /* the method */
    const char *const *advice; /* with gaps where Python's in general will do */
} Framework;

static const char *const c_advice[ADVICE_COUNT] = {
    [ADVICE_INVERT_MASK] = "to invert a mask, use dt_not",
    [ADVICE_LEAVE_AUTOCAST] =
        "call it in f32 between dt_autocast_begin(DT_NO_DTYPE) and dt_autocast_end()",
    [ADVICE_SQUARE_IN_F32] =
        "cast to f32 before squaring, or bound the values with dt_assume_range",
    [ADVICE_ENABLE_X64] = "use DT_JAX_X64",
    [ADVICE_MATCH_PATHS] = "give both paths the same dtypes",
    [ADVICE_PREALLOCATE] =
        "start with a tensor of the full size, and write to it with dt_update_slice",
};

static const char *const python_advice[ADVICE_COUNT] = {
    [ADVICE_INVERT_MASK] = "to invert a mask, use the operator ~",
    [ADVICE_LEAVE_AUTOCAST] = "call it in f32, with autocast turned off",
    [ADVICE_SQUARE_IN_F32] = "cast to f32 before squaring",
    [ADVICE_ENABLE_X64] = "set jax.config.update(\"jax_enable_x64\", True)",
    [ADVICE_MATCH_PATHS] = "give both paths the same dtypes",
    [ADVICE_PREALLOCATE] = "start with a tensor of the full size, and write to a slice of it",
};

static const char *const torch_advice[ADVICE_COUNT] = {
    [ADVICE_LEAVE_AUTOCAST] = ("call it in f32 under `torch.autocast(\"cuda\", enabled=False)`, "
                               "or use the form that takes logits"),
    [ADVICE_SQUARE_IN_F32] = "cast to f32 before squaring, with .float()",
};

static const char *const jax_advice[ADVICE_COUNT] = {
    [ADVICE_SQUARE_IN_F32] = "cast to f32 before squaring, with .astype(jnp.float32)",
    [ADVICE_MATCH_PATHS] = "give both paths the same dtypes, with .astype or jnp.zeros_like",
    [ADVICE_PREALLOCATE] =
        "start with a tensor of the full size, and write to it with lax.dynamic_update_slice",
};

static const Framework frameworks[] = {
    [DIALECT_TORCH] = {"torch", "to", torch_advice},
    [DIALECT_JAX] = {"jnp", "astype", jax_advice},
    [DIALECT_PADDLE] = {"paddle", "astype", python_advice},
    [DIALECT_NUMPY] = {"np", "astype", python_advice},
};

Dialect dialect_of(dtypec_language language, dt_rules rules) {
    if (language == DTYPEC_LANGUAGE_C)
        return DIALECT_C;
    if (rules_are_torch(rules))
        return DIALECT_TORCH;
    if (rules_are_jax(rules))
        return DIALECT_JAX;
    return rules == DT_PADDLE ? DIALECT_PADDLE : DIALECT_NUMPY;
}

const char *advice(const Site *site, Advice which) {
    if (site->dialect == DIALECT_C)
        return c_advice[which];
    const char *own = frameworks[site->dialect].advice[which];
    return own ? own : python_advice[which];
}

const char *word_op(Arena *arena, const Site *site, Op op) {
    if (site->op)
        return site->op;
    return site->dialect == DIALECT_C ? arena_format(arena, "dt_%s", op_name(op)) : op_name(op);
}

const char *word_dtype(Arena *arena, const Site *site, DType dtype) {
    static const char *const kinds[] = {[KIND_UNSIGNED] = "uint",
                                        [KIND_SIGNED] = "int",
                                        [KIND_FLOAT] = "float",
                                        [KIND_COMPLEX] = "complex"};
    const DTypeTraits *traits = dtype_traits(dtype);
    if (site->dialect == DIALECT_C)
        return traits->enumerator;
    const char *module = frameworks[site->dialect].module;
    switch (dtype) {
    case DT_BOOL: return arena_format(arena, "%s.bool", module);
    case DT_BF16: return arena_format(arena, "%s.bfloat16", module);
    case DT_F8E4M3: return arena_format(arena, "%s.float8_e4m3fn", module);
    case DT_F8E5M2: return arena_format(arena, "%s.float8_e5m2", module);
    default: return arena_format(arena, "%s.%s%d", module, kinds[traits->kind], 8 * traits->bytes);
    }
}

/* ---- Python expressions ------------------------------------------------------------------- */

/* Whether `.name` may follow it without brackets: outside any bracket, it has only names and dots.
 */
static bool is_primary(const char *expression) {
    int depth = 0;
    int quote = 0;
    for (const char *at = expression; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (quote && byte == '\\' && at[1])
            at++;
        else if (quote)
            quote = byte == quote ? 0 : quote;
        else if (byte == '"' || byte == '\'')
            quote = byte;
        else if (strchr("([{", byte))
            depth++;
        else if (strchr(")]}", byte))
            depth--;
        else if (!depth && byte < 0x80 && !isalnum(byte) && byte != '_' && byte != '.')
            return false;
    }
    return true;
}

bool python_is_plain(const char *expression) {
    return is_primary(expression) && !strchr(expression, '(');
}

static const char *bracketed(Arena *arena, const char *expression) {
    return is_primary(expression) ? expression : arena_format(arena, "(%s)", expression);
}

const char *word_dtype_of(Arena *arena, const Site *site, const char *tensor) {
    return site->dialect == DIALECT_C ? arena_format(arena, "dt_dtype_of(%s)", tensor)
                                      : arena_format(arena, "%s.dtype", bracketed(arena, tensor));
}

const char *word_cast(Arena *arena, const Site *site, const char *tensor, const char *dtype) {
    if (site->dialect == DIALECT_C)
        return arena_format(arena, "dt_cast(%s, %s)", tensor, dtype);
    return arena_format(arena, "%s.%s(%s)", bracketed(arena, tensor),
                        frameworks[site->dialect].cast, dtype);
}

const char *word_cast_all(Arena *arena, const Site *site, const char *module, const char *dtype) {
    if (site->dialect == DIALECT_JAX)
        return arena_format(arena, "jax.tree.map(lambda leaf: leaf.astype(%s), %s)", dtype, module);
    return word_cast(arena, site, module, dtype);
}

const char *word_limit(Arena *arena, const Site *site, DType dtype, bool lowest) {
    if (site->dialect == DIALECT_C)
        return lowest ? "dt_lowest" : "dt_highest";
    return arena_format(arena, "%s.%s(%s).%s", frameworks[site->dialect].module,
                        dtype_is_integer(dtype) ? "iinfo" : "finfo", word_dtype(arena, site, dtype),
                        lowest ? "min" : "max");
}
