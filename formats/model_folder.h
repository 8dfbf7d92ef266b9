/* Finds the tensors in a folder, as transformers, diffusers and Hugging Face's cache lay it out. */
#ifndef FORMATS_MODEL_FOLDER_H
#define FORMATS_MODEL_FOLDER_H

#include "base/arena.h"

typedef struct {
    const char *path; /* of the folder itself, or of a cache's current snapshot */

    /* One or the other. */
    const char *checkpoint; /* the path of a safetensors file or a shard index */
    Strings arrays;         /* the paths of .npy files */
} ModelFolder;

/* Goes by names alone. A refusal says what the folder has, and what to name instead. */
Status model_folder_read(Arena *arena, const char *path, ModelFolder *folder, Error *error);

#endif
