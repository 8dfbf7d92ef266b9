#include "formats/foreign_file.h"

#include <string.h>

#include "base/path.h"
#include "formats/dtg_format.h"

#define KIND(name, advice_for_tensors) name, name advice_for_tensors
#define ROW &(const FileKind)
#define USE_SAFETENSORS "; use the model's safetensors checkpoint"

static const char pass_tensors[] =
    "; name a model file, and pass tensors with --weights or --inputs";
static const char use_python[] =
    "; check PyTorch or JAX code from Python, with dtypec.check(function, *arguments)";

// clang-format off
const FileKind file_kind_safetensors =
    {"a safetensors file", .as_model = pass_tensors, .extensions = {".safetensors"}};

static const FileKind onnx =
    {KIND("an ONNX model", USE_SAFETENSORS), use_python, {".onnx"}};

static const FileKind *const kinds[] = {
    &file_kind_safetensors,
    &onnx,
    ROW{KIND("a NumPy array", ""), pass_tensors, {".npy"}, {"\x93NUMPY"}},
    ROW{"a built graph", "a .dtg file, which holds a graph and no tensors",
        "; emit, run and bench take one whose name ends in .dtg", {".dtg"}, {DTG_SIGNATURE}},
    ROW{KIND("a pickle", ", which is never loaded because it can run code; convert it with "
                         "safetensors.torch.save_file"),
        NULL, {".pkl", ".pickle"}, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"}},
    ROW{KIND("a zip archive", ", such as the pickle that torch.save writes or an .npz file; "
                              "convert it with the safetensors package"),
        NULL, {".zip"}, {"PK\x03\x04"}},
    ROW{KIND("a GGUF file", USE_SAFETENSORS), NULL, {".gguf"}, {"GGUF"}},
    ROW{KIND("an HDF5 file", USE_SAFETENSORS), NULL, {".h5", ".hdf5"}, {"\x89HDF"}},
    ROW{KIND("compressed with gzip", "; unpack it first"), NULL, {".gz"}, {"\x1f\x8b"}},
    ROW{KIND("compressed with zstd", "; unpack it first"), .signatures = {"\x28\xb5\x2f\xfd"}},
    ROW{KIND("a compiled program or library", ""), .signatures = {"\177ELF"}},

    ROW{KIND("a Git LFS pointer", "; fetch the file itself with `git lfs pull`"),
        .signatures = {"version https://git-lfs"}, .is_text = true},
    ROW{KIND("a git-annex pointer", "; fetch the file with `git annex get`"),
        .signatures = {"/annex/objects/"}, .is_text = true},
    ROW{KIND("text in UTF-16", "; if it is a shard index, save it as UTF-8"),
        .signatures = {"\xff\xfe", "\xfe\xff"}, .is_text = true},
    ROW{KIND("a web page", ", perhaps saved by a download that failed"),
        .signatures = {"<!DOCTYPE", "<!doctype", "<html", "<?xml"}, .is_text = true},

    /* Known only by their extensions. */
    ROW{"a PyTorch file", .as_model = use_python, .extensions = {".pt", ".pth", ".pt2", ".ckpt"}},
    ROW{"a NumPy archive", .extensions = {".npz"}},
    ROW{"a MessagePack file", .extensions = {".msgpack"}},
    ROW{"a MATLAB file", .extensions = {".mat"}},
    ROW{"a Parquet file", .extensions = {".parquet"}},
    ROW{"JSON", .as_model = "; an index of shards goes with --weights, and settings with --project",
        .extensions = {".json"}, .is_text = true},
    ROW{"CSV", .extensions = {".csv", ".tsv"}, .is_text = true},
    ROW{"Markdown", .extensions = {".md"}, .is_text = true},
    ROW{"Python source", .as_model = "; only dtypec check takes a script", .extensions = {".py"}, .is_text = true},
    ROW{"a notebook", .as_model = "; call dtypec.check(function, *arguments) in a cell, or check the "
                                  "script that `jupyter nbconvert --to script` makes",
        .extensions = {".ipynb"}, .is_text = true},
};
// clang-format on

const FileKind *file_kind_by_extension(const char *path) {
    for (int i = 0; i < COUNT_OF(kinds); i++)
        for (int j = 0; j < COUNT_OF(kinds[i]->extensions) && kinds[i]->extensions[j]; j++)
            if (path_has_extension(path, kinds[i]->extensions[j]))
                return kinds[i];
    return NULL;
}

static bool starts_with(Bytes content, const char *signature) {
    return content.length >= strlen(signature) &&
           !memcmp(content.bytes, signature, strlen(signature));
}

/* ONNX has no signature. Its first field is the format's version, and one of these comes next: the
 * producer's name or version, a domain, the model's version, a comment, the graph or an opset. */
static bool is_onnx(Bytes content) {
    static const char next_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return content.length > 2 && content.bytes[0] == 0x08 && content.bytes[1] > 0 &&
           content.bytes[1] < 0x20 && memchr(next_tags, content.bytes[2], sizeof next_tags);
}

const FileKind *file_kind_by_content(Bytes content) {
    for (int i = 0; i < COUNT_OF(kinds); i++)
        for (int j = 0; j < COUNT_OF(kinds[i]->signatures) && kinds[i]->signatures[j]; j++)
            if (starts_with(content, kinds[i]->signatures[j]))
                return kinds[i];
    return is_onnx(content) ? &onnx : NULL;
}

const char *foreign_file_describe(Bytes content) {
    const FileKind *kind = file_kind_by_content(content);
    return !content.length ? "empty" : kind ? kind->as_tensors : NULL;
}

bool is_dtg_path(const char *path) {
    return path_has_extension(path, ".dtg");
}

bool is_npy_path(const char *path) {
    return path_has_extension(path, ".npy");
}
