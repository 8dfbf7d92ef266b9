#include "lsp/uri.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static bool skip(const char **text, const char *prefix) {
    bool matches = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    *text += matches ? strlen(prefix) : 0;
    return matches;
}

const char *uri_to_path(Arena *arena, const char *uri) {
    if (!skip(&uri, "file:"))
        return NULL;
    if (skip(&uri, "//"))
        (void)skip(&uri, "localhost");
    if (*uri != '/')
        return NULL;
    Text path = {arena};
    while (*uri) {
        char byte = *uri++;
        if (byte == '%' && isxdigit((unsigned char)uri[0]) && isxdigit((unsigned char)uri[1])) {
            byte = (char)strtol((char[]){uri[0], uri[1], 0}, NULL, 16);
            uri += 2;
        }
        if (!byte)
            return NULL;
        text_append(&path, &byte, 1);
    }
    return text_string(&path);
}

const char *uri_from_path(Arena *arena, const char *path) {
    Text uri = {arena};
    text_put(&uri, "file://");
    for (; *path; path++) {
        unsigned char byte = (unsigned char)*path;
        if ((byte < 0x80 && isalnum(byte)) || strchr("/-._~", byte))
            text_append(&uri, path, 1);
        else
            text_format(&uri, "%%%02X", byte);
    }
    return text_string(&uri);
}
