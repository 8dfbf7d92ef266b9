/* Recognises the files that people pass by mistake, so that a refusal can say what to do. */
#ifndef FORMATS_FOREIGN_FILE_H
#define FORMATS_FOREIGN_FILE_H

#include "base/file.h"

/* What `content` is, to follow "it is": "a Git LFS pointer; run ...". NULL if that is unknown. */
const char *foreign_file_describe(Bytes content);

/* The same without the advice, and only for a binary format: "a zip archive". */
const char *foreign_file_name_binary(Bytes content);

#endif
