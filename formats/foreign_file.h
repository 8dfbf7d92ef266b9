/* Recognises the files that people pass by mistake, so that an error can say what to do. */
#ifndef FORMATS_FOREIGN_FILE_H
#define FORMATS_FOREIGN_FILE_H

#include "base/file.h"

typedef struct {
    const char *name;          /* "a zip archive" */
    const char *as_tensors;    /* the name and advice, if it was given as a file of tensors */
    const char *as_model;      /* advice to append if it was given as C source, or NULL */
    const char *extensions[4]; /* with their dots */
    const char *signatures[4]; /* the bytes that it may start with */
    bool is_text;
} FileKind;

/* It has no signature: see safetensors_recognize. */
extern const FileKind file_kind_safetensors;

/* Each is NULL if the kind is unknown, as it is for "a.out". */
const FileKind *file_kind_by_extension(const char *path);
const FileKind *file_kind_by_content(Bytes content);

/* What `content` is, to follow "it is": "a Git LFS pointer; run ...". NULL if that is unknown. */
const char *foreign_file_describe(Bytes content);

bool is_dtg_path(const char *path);
bool is_npy_path(const char *path);

#endif
