#include "driver/file_kind.h"

#include <ctype.h>

#include "base/path.h"
#include "formats/dtg_format.h"
#include "formats/foreign_file.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "report/source.h"

static const char pass_tensors[] =
    "; name a model file, and pass tensors with --weights or --inputs";
static const char use_python[] =
    "; check PyTorch or JAX code from Python, with dtypec.check(function, *arguments)";

typedef struct {
    const char *extension, *format;
    const char *advice; /* if it is given as a model */
} Format;

static const Format formats[] = {
    {".safetensors", "a safetensors file", pass_tensors},
    {".npy", "a NumPy array", pass_tensors},
    {".npz", "a NumPy archive"},
    {".dtg", "a built graph"},
    {".pt", "a PyTorch file", use_python},
    {".pth", "a PyTorch file", use_python},
    {".pt2", "a PyTorch file", use_python},
    {".ckpt", "a PyTorch file", use_python},
    {".pkl", "a pickle"},
    {".pickle", "a pickle"},
    {".onnx", "an ONNX model", use_python},
    {".gguf", "a GGUF file"},
    {".h5", "an HDF5 file"},
    {".hdf5", "an HDF5 file"},
    {".msgpack", "a MessagePack file"},
    {".mat", "a MATLAB file"},
    {".parquet", "a Parquet file"},
    {".zip", "a zip archive"},
    {".gz", "a gzip file"},
    {".json", "JSON", "; an index of shards goes with --weights, and settings with --project"},
    {".csv", "CSV"},
    {".tsv", "CSV"},
    {".md", "Markdown"},
    {".py", "Python source", use_python},
    {".ipynb", "a notebook", use_python},
};

static const Format *find_format(const char *path) {
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (path_has_extension(path, formats[i].extension))
            return &formats[i];
    return NULL;
}

const char *format_promised_by(const char *path) {
    const Format *format = find_format(path);
    return format ? format->format : NULL;
}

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

static Status refuse_content(const char *path, Bytes content, Error *error) {
    const Format *format = find_format(path);
    const char *advice = format ? format->advice : NULL;
    if (content.length >= strlen(DTG_SIGNATURE) &&
        !memcmp(content.bytes, DTG_SIGNATURE, strlen(DTG_SIGNATURE)))
        return refuse(path, "a built graph",
                      "; emit, run and bench take one whose name ends in .dtg", error);
    if (safetensors_recognize(content))
        return refuse(path, "a safetensors file", pass_tensors, error);
    if (npy_recognize(content))
        return refuse(path, "a NumPy array", pass_tensors, error);
    /* C may start with the letters of a signature. */
    if (!content.length || (isalpha((unsigned char)content.bytes[0]) && !is_binary(content)))
        return DTYPEC_OK;
    const char *name = foreign_file_name_binary(content);
    if (!name && format && is_binary(content))
        name = format->format;
    return name ? refuse(path, name, advice, error) : DTYPEC_OK;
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
    const Format *format = find_format(path);
    return format ? refuse(path, format->format, format->advice, error) : DTYPEC_OK;
}
