#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"

static size_t below(Random *random, size_t limit) {
    return limit ? random_bits(random) % limit : 0;
}

static Bytes word(const char *text) {
    return (Bytes){text, strlen(text)};
}

#define ONE_OF(random, words) word((words)[below(random, (size_t)COUNT_OF(words))])

/* `part` lies in `input`. */
static Bytes replace(Arena *arena, Bytes input, Bytes part, Bytes replacement) {
    size_t before = (size_t)(part.bytes - input.bytes);
    Text text = {arena};
    text_append(&text, input.bytes, before);
    text_append(&text, replacement.bytes, replacement.length);
    text_append(&text, part.bytes + part.length, input.length - before - part.length);
    return (Bytes){text_string(&text), text.length};
}

static Bytes any_part(Random *random, Bytes input, size_t longest) {
    size_t start = below(random, input.length), left = input.length - start;
    return (Bytes){input.bytes + start,
                   left ? 1 + below(random, left < longest ? left : longest) : 0};
}

Bytes mutate_bytes(Arena *arena, Random *random, Bytes input) {
    Bytes part = any_part(random, input, 16), byte = any_part(random, input, 1);
    size_t choice = below(random, 8);
    if (choice == 0)
        return (Bytes){input.bytes, below(random, input.length)};
    if (choice == 1)
        return replace(arena, input, part, word(""));
    if (choice == 2)
        return replace(arena, input, part, any_part(random, input, 16));
    int old = byte.length ? byte.bytes[0] : 0;
    char value = (char)(choice < 5 ? (int)below(random, 256) : old + (int)below(random, 5) - 2);
    return replace(arena, input, byte, (Bytes){&value, 1});
}

/* ---- Text --------------------------------------------------------------------------------- */

// clang-format off
static const char *const numbers[] = {
    "0", "1", "2", "3", "7", "9", "64", "-1", "-2", "-9", "65536", "2147483647", "2147483648",
    "4294967296", "4611686018427387904", "9223372036854775807", "-9223372036854775807",
    "18446744073709551615", "0.5", "1e300"};
static const char *const dtypes[] = {
    "DT_BOOL", "DT_U8", "DT_I8", "DT_I32", "DT_I64", "DT_U64", "DT_F16", "DT_BF16", "DT_F32",
    "DT_F64", "DT_F8E4M3", "DT_TORCH", "DT_JAX", "DT_NUMPY", "DT_PADDLE", "DT_STRICT"};
static const char *const operators[] = {
    "+", "-", "*", "/", "%", "<", ">", "<=", "==", "!=", "<<", ">>", "&", "|", "^", "&&", "||"};
static const char *const run_time_values[] = {
    "dt_dim(\"fuzz\")", "dt_rank()", "dt_world_size()", "dt_flag(\"fuzz\")",
    "dt_when(dt_input(\"fuzz\", DT_BOOL, DT_SCALAR))"};
// clang-format on

static bool is_word_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

static bool is_operator_byte(char byte) {
    return byte && strchr("+-*/%<>&|!^", byte);
}

static bool is_line_byte(char byte) {
    return byte != '\n';
}

/* A whole run of such bytes, or an empty part if it finds none. */
static Bytes any_run(Random *random, Bytes input, bool (*belongs)(char)) {
    size_t start = below(random, input.length);
    while (start < input.length && !belongs(input.bytes[start]))
        start++;
    size_t end = start;
    while (end < input.length && belongs(input.bytes[end]))
        end++;
    while (start < end && start && belongs(input.bytes[start - 1]))
        start--;
    return (Bytes){input.bytes + start, end - start};
}

static bool starts_with(Bytes text, const char *prefix) {
    return text.length >= strlen(prefix) && !memcmp(text.bytes, prefix, strlen(prefix));
}

/* Functions of the language are alike, and so are short names, which tend to be variables. */
static bool are_alike(Bytes a, Bytes b) {
    return starts_with(a, "dt_") == starts_with(b, "dt_") && (a.length < 3) == (b.length < 3);
}

static Bytes another_word(Random *random, Bytes input, Bytes old) {
    if (old.length && isdigit((unsigned char)old.bytes[0]))
        return below(random, 5) ? ONE_OF(random, numbers) : ONE_OF(random, run_time_values);
    if (starts_with(old, "DT_"))
        return ONE_OF(random, dtypes);
    Bytes other = old;
    for (int tries = 0; tries < 16 && (other.bytes == old.bytes || !are_alike(old, other)); tries++)
        other = any_run(random, input, is_word_byte);
    return other;
}

static bool is_digit_byte(char byte) {
    return isdigit((unsigned char)byte);
}

Bytes mutate_text(Arena *arena, Random *random, Bytes input) {
    Bytes line = any_run(random, input, is_line_byte);
    size_t choice = below(random, 10);
    if (choice == 0)
        return replace(arena, input, line, word(""));
    if (choice == 1)
        return replace(arena, input, (Bytes){line.bytes, 0}, any_run(random, input, is_line_byte));
    if (choice == 2)
        return replace(arena, input, any_run(random, input, is_operator_byte),
                       ONE_OF(random, operators));
    if (choice == 3)
        return mutate_bytes(arena, random, input);
    Bytes old = any_run(random, input, choice < 7 ? is_digit_byte : is_word_byte);
    return replace(arena, input, old, another_word(random, input, old));
}
