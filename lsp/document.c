#include "lsp/document.h"

#include <string.h>

#include "base/path.h"

Document *document_new(const char *uri, const char *path) {
    Arena arena = {0};
    Document *document = NEW(&arena, Document);
    document->uri = arena_string(&arena, uri, strlen(uri));
    document->path = arena_string(&arena, path, strlen(path));
    document->lines.text = (Bytes){"", 0};
    document->arena = arena;
    return document;
}

void document_free(Document *document) {
    json_decref(document->diagnostics);
    json_decref(document->actions);
    json_decref(document->annotations);
    watches_clear(&document->watches);
    arena_free(&document->text_arena);
    Arena arena = document->arena; /* the document lies in it */
    arena_free(&arena);
}

Splice document_narrow(const Document *document, Splice splice) {
    const char *old = document->lines.text.bytes;
    Extent *extent = &splice.extent;
    Bytes *fresh = &splice.bytes;
    while (fresh->length && extent->begin < extent->end && old[extent->begin] == *fresh->bytes) {
        extent->begin++;
        *fresh = (Bytes){fresh->bytes + 1, fresh->length - 1};
    }
    while (fresh->length && extent->begin < extent->end &&
           old[extent->end - 1] == fresh->bytes[fresh->length - 1]) {
        extent->end--;
        fresh->length--;
    }
    return splice;
}

void document_splice(Document *document, Splice splice, Encoding encoding) {
    Bytes old = document->lines.text;
    size_t before = splice.extent.begin, after = old.length - splice.extent.end;
    size_t length = before + splice.bytes.length + after;
    Arena arena = {0};
    char *text = NEW_ARRAY(&arena, char, length + 1);
    memcpy(text, old.bytes, before);
    memcpy(text + before, splice.bytes.bytes, splice.bytes.length);
    memcpy(text + length - after, old.bytes + splice.extent.end, after);
    document->lines = lines_index(&arena, (Bytes){text, length}, encoding);
    arena_free(&document->text_arena);
    document->text_arena = arena;
}

bool document_mentions_graph(const Document *document) {
    static const char macro[] = "DT_GRAPH";
    for (int line = 0; line < document->lines.starts.count; line++) {
        const char *at = document->lines.text.bytes + document->lines.starts.items[line];
        at += strspn(at, " \t");
        if (strncmp(at, macro, strlen(macro)) != 0)
            continue;
        at += strlen(macro);
        if (at[strspn(at, " \t")] == '(')
            return true;
    }
    return false;
}

bool document_is_at(const Document *document, const char *path) {
    return strcmp(document->path, path) == 0 || path_is_same_file(document->path, path);
}

Document *documents_find_uri(Document *first, const char *uri) {
    while (first && strcmp(first->uri, uri) != 0)
        first = first->next;
    return first;
}

Document *documents_find_path(Document *first, const char *path) {
    while (first && !document_is_at(first, path))
        first = first->next;
    return first;
}
