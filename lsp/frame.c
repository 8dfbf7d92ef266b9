#include "lsp/frame.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

enum { MAX_DIGITS = 18 };

typedef struct {
    const char *at, *end;
} Run;

static size_t run_length(Run run) {
    return (size_t)(run.end - run.at);
}

static bool run_is(Run run, const char *word) {
    return run_length(run) == strlen(word) && strncasecmp(run.at, word, strlen(word)) == 0;
}

static bool is_name_byte(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
           (byte >= '0' && byte <= '9') || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_value_byte(char byte) {
    return byte == '\t' || (byte >= ' ' && byte <= '~');
}

static Run take_while(Run *rest, bool (*belongs)(char)) {
    Run taken = {rest->at, rest->at};
    while (taken.end < rest->end && belongs(*taken.end))
        taken.end++;
    rest->at = taken.end;
    return taken;
}

/* On a mismatch it stops at the byte that differs, so an empty rest means "not yet". */
static bool take_word(Run *rest, const char *word) {
    for (; *word && rest->at < rest->end && *rest->at == *word; word++)
        rest->at++;
    return !*word;
}

static Run trimmed(Run run, const char *padding) {
    while (run.at < run.end && strchr(padding, *run.at))
        run.at++;
    while (run.at < run.end && strchr(padding, run.end[-1]))
        run.end--;
    return run;
}

static bool read_length(Run digits, uint64_t *length) {
    *length = 0;
    if (!run_length(digits) || run_length(digits) > MAX_DIGITS)
        return false;
    for (; digits.at < digits.end; digits.at++) {
        if (*digits.at < '0' || *digits.at > '9')
            return false;
        *length = *length * 10 + (uint64_t)(*digits.at - '0');
    }
    return true;
}

static bool names_another_charset(Run type) {
    static const char key[] = "charset=";
    for (; run_length(type) >= strlen(key); type.at++) {
        if (strncasecmp(type.at, key, strlen(key)) != 0)
            continue;
        type.at += strlen(key);
        const char *semicolon = memchr(type.at, ';', run_length(type));
        Run charset = trimmed((Run){type.at, semicolon ? semicolon : type.end}, " \t\"");
        return !run_is(charset, "utf-8") && !run_is(charset, "utf8");
    }
    return false;
}

/* The next Content-Length may so far have arrived only in part. */
static Frame garbled(const char *bytes, size_t length, const char *problem) {
    static const char field[] = "Content-Length:";
    size_t next = 1;
    for (; next < length; next++) {
        size_t left = length - next;
        if (strncasecmp(bytes + next, field, left < strlen(field) ? left : strlen(field)) == 0)
            break;
    }
    return (Frame){FRAME_GARBLED, next, 0, problem};
}

/* Reading stopped at `rest` before the header's end. */
static Frame cut_short(const char *bytes, size_t length, Run rest) {
    if (rest.at < rest.end)
        return garbled(bytes, length, "a header field must be NAME: VALUE, and end in CRLF");
    if (length >= FRAME_LARGEST_HEADER)
        return garbled(bytes, length, "the header is longer than 8 KiB");
    return (Frame){FRAME_INCOMPLETE};
}

Frame frame_parse(const char *bytes, size_t length) {
    if (!length)
        return (Frame){FRAME_INCOMPLETE};
    Run rest = {bytes, bytes + (length < FRAME_LARGEST_HEADER ? length : FRAME_LARGEST_HEADER)};
    Frame frame = {FRAME_REFUSED};
    bool has_length = false;
    for (Run name; run_length(name = take_while(&rest, is_name_byte));) {
        if (!take_word(&rest, ":"))
            return cut_short(bytes, length, rest);
        Run value = trimmed(take_while(&rest, is_value_byte), " \t");
        if (!take_word(&rest, "\r\n"))
            return cut_short(bytes, length, rest);
        if (run_is(name, "Content-Type") && names_another_charset(value))
            frame.problem = "the content must be UTF-8";
        if (!run_is(name, "Content-Length"))
            continue;
        if (has_length || !read_length(value, &frame.content_length))
            return garbled(bytes, length, "Content-Length must be one whole number");
        has_length = true;
    }
    if (!take_word(&rest, "\r\n"))
        return cut_short(bytes, length, rest);
    if (!has_length)
        return garbled(bytes, length, "the header has no Content-Length");

    frame.header_length = (size_t)(rest.at - bytes);
    if (frame.content_length > FRAME_LARGEST_CONTENT)
        frame.problem = "the message is longer than 64 MiB";
    if (frame.problem)
        return frame;
    if (frame.content_length > length - frame.header_length)
        return (Frame){FRAME_INCOMPLETE};
    frame.kind = FRAME_MESSAGE;
    return frame;
}
