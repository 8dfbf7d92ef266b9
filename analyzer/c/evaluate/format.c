/* printf's formats, for dt_name and snprintf. The host does the formatting, one conversion at a
 * time, once the conversion has been checked against its argument. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/c/evaluate/builtins.h"
#include "analyzer/c/evaluate/numbers.h"

enum { MAX_FIELD_WIDTH = 4096, MAX_RESULT_BYTES = 1 << 20 };

typedef struct {
    Call *call;
    const char *at;
    int next;        /* argument */
    Text conversion; /* as the host is to be given it */
    Text result;
} Formatter;

static Argument next_argument(Formatter *formatter) {
    Call *call = formatter->call;
    if (formatter->next < call->count)
        return call->arguments[formatter->next++];
    reject(call, CODE_BAD_ARGUMENT, "has too few arguments for its format");
    return (Argument){POISON};
}

static int read_width(Formatter *formatter) {
    int64_t width = 0;
    if (*formatter->at == '*') {
        formatter->at++;
        width = read_integer(formatter->call, next_argument(formatter));
    }
    for (; isdigit((unsigned char)*formatter->at) && llabs(width) <= MAX_FIELD_WIDTH;
         formatter->at++)
        width = width * 10 + *formatter->at - '0';
    if (width > MAX_FIELD_WIDTH || width < -MAX_FIELD_WIDTH)
        reject(formatter->call, CODE_BAD_ARGUMENT, "has a field wider than %d", MAX_FIELD_WIDTH);
    return formatter->call->failed ? 0 : (int)width;
}

/* Copies the flags, width and precision. Gives the precision, which is negative if there is none.
 */
static int copy_options(Formatter *formatter) {
    Text *conversion = &formatter->conversion;
    conversion->length = 0;
    size_t flags = strspn(formatter->at, "-+ #0");
    text_append(conversion, formatter->at - 1, flags + 1);
    formatter->at += flags;
    int width = read_width(formatter), precision = -1;
    if (width)
        text_format(conversion, "%d", width);
    if (*formatter->at == '.') {
        formatter->at++;
        precision = read_width(formatter);
    }
    if (precision >= 0)
        text_format(conversion, ".%d", precision);
    return precision;
}

/* The width of the integer that the length modifier stands for. */
static int read_bits(Formatter *formatter) {
    size_t shorts = strspn(formatter->at, "h");
    size_t longs = shorts ? 0 : strspn(formatter->at, "lzjt");
    formatter->at += shorts + longs;
    return longs ? 64 : shorts > 1 ? 8 : shorts ? 16 : 32;
}

static void format_integer(Formatter *formatter, char letter, int bits, Argument argument) {
    Type type = {TYPE_INTEGER, 1, bits, letter == 'd' || letter == 'i'};
    int64_t value = wrap_integer((uint64_t)read_integer(formatter->call, argument), &type);
    text_format(&formatter->conversion, letter == 'c' ? "%c" : "ll%c", letter);
    const char *conversion = text_string(&formatter->conversion);
    if (letter == 'c')
        text_format(&formatter->result, conversion, (int)value);
    else
        text_format(&formatter->result, conversion, (long long)value);
}

static void format_one(Formatter *formatter) {
    Call *call = formatter->call;
    Text *conversion = &formatter->conversion;
    int precision = copy_options(formatter), bits = read_bits(formatter);
    char letter = *formatter->at;
    formatter->at += letter != 0;
    if (!letter || !strchr("diuxXocsfFeEgGaA", letter)) {
        reject(call, CODE_BAD_ARGUMENT, "has a format that dtypec does not know");
        return;
    }
    Argument argument = next_argument(formatter);
    Cell value = read_value(call, argument);
    if (!call->failed && is_number(value) == (letter == 's'))
        reject(call, CODE_BAD_ARGUMENT, "has an argument that does not suit its %%%c", letter);
    if (call->failed)
        return;
    if (strchr("diuxXoc", letter)) {
        format_integer(formatter, letter, bits, argument);
        return;
    }
    text_append(conversion, &letter, 1);
    if (letter != 's') {
        text_format(&formatter->result, text_string(conversion), read_real(call, argument));
        return;
    }
    const char *text = read_string_up_to(call, argument, precision < 0 ? INT_MAX : precision);
    if (conversion->length == strlen("%s"))
        text_put(&formatter->result, text);
    else
        text_format(&formatter->result, text_string(conversion), text);
}

Bytes format_bytes(Call *call, int first) {
    Arena *arena = call->machine->arena;
    Formatter formatter = {
        call, read_string(call, call->arguments[first]), first + 1, {arena}, {arena}};
    while (*formatter.at && !call->failed) {
        size_t plain = strcspn(formatter.at, "%");
        bool is_percent = formatter.at[plain] && formatter.at[plain + 1] == '%';
        text_append(&formatter.result, formatter.at, plain + is_percent);
        formatter.at += plain;
        if (is_percent) {
            formatter.at += strlen("%%");
        } else if (*formatter.at) {
            formatter.at++;
            format_one(&formatter);
        }
        if (formatter.result.length > MAX_RESULT_BYTES)
            reject(call, CODE_BAD_ARGUMENT, "makes more than %d bytes", MAX_RESULT_BYTES);
    }
    return call->failed ? (Bytes){""}
                        : (Bytes){text_string(&formatter.result), formatter.result.length};
}

const char *format_arguments(Call *call, int first) {
    Bytes text = format_bytes(call, first);
    return call->failed ? NULL : text.bytes;
}
