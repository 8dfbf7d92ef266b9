#include "graph/foreign_file.h"

#include <string.h>

#define SIGNATURE(bytes) {bytes, sizeof(bytes) - 1}

static const char pickle[] = "a pickle, which is never loaded because it can run code; convert "
                             "it with safetensors.torch.save_file";
static const char web_page[] = "a web page, perhaps saved by a download that failed";
static const char wide_text[] = "text in UTF-16; if it is a shard index, save it as UTF-8";

static const struct {
    Bytes signature;
    const char *description;
} kinds[] = {
    {SIGNATURE("version https://git-lfs"),
     "a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {SIGNATURE("/annex/objects/"), "a git-annex pointer; fetch the file with `git annex get`"},
    {SIGNATURE("\x80\x02"), pickle},
    {SIGNATURE("\x80\x03"), pickle},
    {SIGNATURE("\x80\x04"), pickle},
    {SIGNATURE("\x80\x05"), pickle},
    {SIGNATURE("PK\x03\x04"), "a zip archive, such as the pickle that torch.save writes or an .npz "
                              "file; convert it with the safetensors package"},
    {SIGNATURE("\x93NUMPY"), "a NumPy array"},
    {SIGNATURE("GGUF"), "a GGUF file; use the model's safetensors checkpoint"},
    {SIGNATURE("\x89HDF"), "an HDF5 file; use the model's safetensors checkpoint"},
    {SIGNATURE("\x89"
               "DTG"),
     "a .dtg file, which holds a graph and no tensors"},
    {SIGNATURE("\x1f\x8b"), "compressed with gzip; unpack it first"},
    {SIGNATURE("\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it first"},
    {SIGNATURE("\xff\xfe"), wide_text},
    {SIGNATURE("\xfe\xff"), wide_text},
    {SIGNATURE("<!DOCTYPE"), web_page},
    {SIGNATURE("<!doctype"), web_page},
    {SIGNATURE("<html"), web_page},
    {SIGNATURE("<?xml"), web_page},
};

const char *foreign_file_describe(Bytes content) {
    if (!content.length)
        return "empty";
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        Bytes signature = kinds[i].signature;
        if (content.length >= signature.length &&
            !memcmp(content.bytes, signature.bytes, signature.length))
            return kinds[i].description;
    }
    return NULL;
}
