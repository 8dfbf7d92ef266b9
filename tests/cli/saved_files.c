/* Files as people save and download them. */
#include "tests/cli/shell.h"

#define BLOB "\"hub cache/models--me--tiny/blobs/0a1b\""
#define WEIGHTS " --weights \"hub cache/models--me--tiny\" "

/* In a folder with an awkward name, with its checkpoint laid out as Hugging Face does. */
static void write_example(void) {
    shell_enter();
    shell_ok(
        "mkdir -p 'mes modèles' 'hub cache/models--me--tiny' && cd 'hub cache/models--me--tiny'"
        " && mkdir -p blobs refs snapshots/abc && printf abc > refs/main"
        " && ln -s ../../blobs/0a1b snapshots/abc/model.safetensors");
    write_model("clean.c",
                "#include \"échelle.h\"\n"
                "DT_GRAPH(modèle, DT_TORCH) { // café\n"
                "    dt_dtype dtype = dt_choice(\"dtype\", DT_F16, DT_BF16);\n"
                "    dt_output(\"résultat\", dt_cast(TWICE(dt_weight(\"权重\")), dtype));\n"
                "}\n");
    (void)put_text(test_arena(), ".", "échelle.h",
                   "#define TWICE(x) \\\n    dt_add(x, x) // café\n");
    Tensor weight = tensor_of(test_arena(), "权重", "f32[2] = 1, 2.5");
    write_tensors("hub cache/models--me--tiny/blobs/0a1b", &weight, 1);
}

TestSuite(saved, .init = write_example);

static void expect_run(const char *model, const char *dtype, const char *expected) {
    shell_ok("rm -f 'le résultat' && dtypec run '%s' --device cpu --set dtype=%s" WEIGHTS
             "--outputs 'le résultat'",
             model, dtype);
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("le résultat", "résultat")), expected);
}

Test(saved, sources_and_headers_give_the_same_result) {
    static const char *const filters[] = {"cat",
                                          "sed '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/'",
                                          "tr '\\n' '\\r'",
                                          "sed 's/    /\\t/'",
                                          "sed 's/café/caf\\xe9/'",
                                          "head -c -1"};
    for (int i = 0; i < COUNT_OF(filters); i++) {
        shell_ok("for f in clean.c échelle.h; do LC_ALL=C %s < $f > \"mes modèles/$f\"; done",
                 filters[i]);
        expect_run("mes modèles/clean.c", "bf16", "bf16[2] = 2, 5");
    }
}

Test(saved, dtypes_may_be_spelled_as_elsewhere) {
    static const char *const names[] = {"bfloat16", "torch.bfloat16", "BF16", "DT_BF16",
                                        "jnp.bfloat16"};
    for (int i = 0; i < COUNT_OF(names); i++)
        expect_run("clean.c", names[i], "bf16[2] = 2, 5");
    expect_run("clean.c", "half", "f16[2] = 2, 5");
}

Test(saved, a_bad_download_is_named) {
    static const char *const cases[][2] = {
        {"truncate -s -3 " BLOB, "truncated.*download"},
        {"truncate -s 20 " BLOB, "truncated.*download"},
        {"echo 'version https://git-lfs.github.com/spec/v1' > " BLOB, "git lfs pull"},
        {"cp tests/graph/data/legacy.pt " BLOB, "pickle.*convert"},
        {"cp tests/graph/data/zipped.pt " BLOB, "pickle.*convert"},
        {"rm " BLOB, "model.safetensors.*link"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(shell("%s && dtypec check clean.c" WEIGHTS, cases[i][0]), cases[i][1]);
}

Test(saved, a_file_that_is_no_model_is_named) {
    static const char *const cases[][3] = {
        {"cp " BLOB, "w.safetensors", "a safetensors file, not C source.*--weights"},
        {"cp tests/graph/data/every_dtype.safetensors", "w", "a safetensors file"},
        {"truncate -s 1G " BLOB " && mv " BLOB, "large.c", "a safetensors file"},
        {"cp tests/graph/data/arrays/float32.npy", "x.npy", "a NumPy array"},
        {"cp tests/graph/data/legacy.pt", "m.pt", "a pickle, not C source.*dtypec.check"},
        {"cp tests/graph/data/zipped.pt", "m.pth", "a zip archive, not C source.*dtypec.check"},
        {"cp tests/cli/compatibility/version1.dtg", "m.bin", "a built graph.*ends in .dtg"},
        {"printf '\\010\\011\\022\\007pytorch' >", "m.onnx", "an ONNX model"},
        {"cp /bin/sh", "a.out", "a compiled program"},
        {"gzip <clean.c >", "m.c.gz", "compressed with gzip"},
        {"printf 'RIFF$\\0\\0\\0WAVE' >", "sound", "a binary file"},
        {"echo 'import torch' >", "m.py", "Python source, not C source.*dtypec.check"},
        {"echo '{\"weight_map\": {}}' >", "index.json", "JSON, not C source.*--weights"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        shell_ok("%s %s", cases[i][0], cases[i][1]);
        expect_refusal(shell("dtypec %s %s", i % 2 ? "emit" : "check", cases[i][1]),
                       FORMAT("%s is %s", cases[i][1], cases[i][2]));
    }
    write_model("m.h", "DT_GRAPH(g, DT_TORCH) {}\n");
    shell_ok("echo GGUF | cat - m.h >still_c.pt && dtypec check still_c.pt -DGGUF=");
}
