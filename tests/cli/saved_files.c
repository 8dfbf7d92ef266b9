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
