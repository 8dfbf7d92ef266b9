#include "driver/wrong_file.h"

#include <ctype.h>

#include "formats/foreign_file.h"
#include "formats/safetensors.h"
#include "report/source.h"

static Status refuse(const char *path, const char *what, const char *advice, Error *error) {
    return FAIL(error, DTYPEC_BAD_INPUT, "%s is %s, not C source%s", path, what,
                advice ? advice : "");
}

/* Text has no NUL, unless it is in UTF-16 or UTF-32, which gets a message of its own. */
static bool is_binary(Bytes content) {
    enum { SAMPLE_BYTES = 4096 };
    return memchr(content.bytes, 0,
                  content.length < SAMPLE_BYTES ? content.length : SAMPLE_BYTES) &&
           !source_is_wide(content);
}

/* The content says what the file is. The extension may have better advice, since a PyTorch file is
 * a zip archive, and it names a binary file whose content is unknown. */
static Status refuse_content(const char *path, Bytes content, Error *error) {
    const FileKind *named = file_kind_by_extension(path);
    const FileKind *kind =
        safetensors_recognize(content) ? &file_kind_safetensors : file_kind_by_content(content);
    /* C may start with the letters of a signature. */
    if (!content.length || (isalpha((unsigned char)content.bytes[0]) && !is_binary(content)))
        return DTYPEC_OK;
    if (!kind || kind->is_text)
        kind = is_binary(content) ? named : NULL;
    if (!kind)
        return DTYPEC_OK;
    return refuse(path, kind->name, kind->as_model || !named ? kind->as_model : named->as_model,
                  error);
}

/* If it cannot be read, the parser says why. */
Status refuse_binary_model(Arena *arena, const char *path, Error *error) {
    Arena *scratch = arena_child(arena);
    Bytes content;
    Status status =
        file_map(scratch, path, &content, NULL) ? DTYPEC_OK : refuse_content(path, content, error);
    arena_free(scratch);
    return status;
}

Status refuse_other_language(Arena *arena, const char *path, Error *error) {
    Bytes content;
    if (file_map(arena, path, &content, NULL))
        return DTYPEC_OK;
    if (is_binary(content))
        return refuse(path, "a binary file", NULL, error);
    const FileKind *kind = file_kind_by_extension(path);
    return kind ? refuse(path, kind->name, kind->as_model, error) : DTYPEC_OK;
}
