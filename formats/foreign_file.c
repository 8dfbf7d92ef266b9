#include "formats/foreign_file.h"

#include <string.h>

#include "formats/dtg_format.h"

typedef struct {
    Bytes signature;
    const char *name; /* NULL for text */
    const char *description;
} FileKind;

#define TEXT(signature, description) {{signature, sizeof(signature) - 1}, NULL, description}
#define BINARY(signature, name, advice) {{signature, sizeof(signature) - 1}, name, name advice}
#define PICKLE(signature)                                                      \
    BINARY(signature, "a pickle",                                              \
           ", which is never loaded because it can run code; convert it with " \
           "safetensors.torch.save_file")
#define USE_SAFETENSORS "; use the model's safetensors checkpoint"

static const char web_page[] = "a web page, perhaps saved by a download that failed";
static const char wide_text[] = "text in UTF-16; if it is a shard index, save it as UTF-8";

static const FileKind kinds[] = {
    TEXT("version https://git-lfs", "a Git LFS pointer; fetch the file itself with `git lfs pull`"),
    TEXT("/annex/objects/", "a git-annex pointer; fetch the file with `git annex get`"),
    PICKLE("\x80\x02"),
    PICKLE("\x80\x03"),
    PICKLE("\x80\x04"),
    PICKLE("\x80\x05"),
    BINARY("PK\x03\x04", "a zip archive",
           ", such as the pickle that torch.save writes or an .npz file; convert it with the "
           "safetensors package"),
    BINARY("\x93NUMPY", "a NumPy array", ""),
    BINARY("GGUF", "a GGUF file", USE_SAFETENSORS),
    BINARY("\x89HDF", "an HDF5 file", USE_SAFETENSORS),
    BINARY(DTG_SIGNATURE, "a .dtg file", ", which holds a graph and no tensors"),
    BINARY("\177ELF", "a compiled program or library", ""),
    BINARY("\x1f\x8b", "compressed with gzip", "; unpack it first"),
    BINARY("\x28\xb5\x2f\xfd", "compressed with zstd", "; unpack it first"),
    TEXT("\xff\xfe", wide_text),
    TEXT("\xfe\xff", wide_text),
    TEXT("<!DOCTYPE", web_page),
    TEXT("<!doctype", web_page),
    TEXT("<html", web_page),
    TEXT("<?xml", web_page),
};

/* It has no signature. Its first field is the format's version, and one of these comes next: the
 * producer's name or version, a domain, the model's version, a comment, the graph or an opset. */
static bool is_onnx(Bytes content) {
    static const char next_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return content.length > 2 && content.bytes[0] == 0x08 && content.bytes[1] > 0 &&
           content.bytes[1] < 0x20 && memchr(next_tags, content.bytes[2], sizeof next_tags);
}

static const FileKind *find_kind(Bytes content) {
    static const FileKind onnx = BINARY("", "an ONNX model", USE_SAFETENSORS);
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        Bytes signature = kinds[i].signature;
        if (content.length >= signature.length &&
            !memcmp(content.bytes, signature.bytes, signature.length))
            return &kinds[i];
    }
    return is_onnx(content) ? &onnx : NULL;
}

const char *foreign_file_describe(Bytes content) {
    const FileKind *kind = find_kind(content);
    return !content.length ? "empty" : kind ? kind->description : NULL;
}

const char *foreign_file_name_binary(Bytes content) {
    const FileKind *kind = find_kind(content);
    return kind ? kind->name : NULL;
}
