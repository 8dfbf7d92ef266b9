#include "formats/model_folder.h"

#include <fnmatch.h>

#include "base/file.h"
#include "base/text.h"

/* A variant, such as fp16, goes before the last part of a name: model.fp16.safetensors, and
 * model.safetensors.index.fp16.json. Older diffusers wrote model.safetensors.fp16.index.json. */
static const char plain_index[] = "*.safetensors.index.json";
static const char any_index[] = "*.safetensors.*index.*json";
static const char any_file[] = "*.safetensors";
static const char shard[] = "*-[0-9]*-of-[0-9]*";

static const char *join(Arena *arena, const char *folder, const char *name) {
    size_t length = strlen(folder);
    return arena_format(arena, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/",
                        name);
}

static bool matches(const char *name, const char *pattern) {
    return !fnmatch(pattern, name, FNM_CASEFOLD);
}

static Strings matching(Arena *arena, Strings names, const char *pattern) {
    Strings chosen = {0};
    for (int i = 0; i < names.count; i++)
        if (matches(names.items[i], pattern))
            PUSH(arena, &chosen, names.items[i]);
    return chosen;
}

/* Those that could each be a whole checkpoint; failing any, shards that have lost their index. */
static Strings find_checkpoints(Arena *arena, Strings names) {
    Strings found = matching(arena, names, plain_index);
    if (found.count)
        return found;
    for (int i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (matches(name, any_index) || (matches(name, any_file) && !matches(name, shard)))
            PUSH(arena, &found, name);
    }
    bool has_index = matching(arena, found, any_index).count;
    return has_index ? found : matching(arena, names, any_file);
}

/* The names that transformers and diffusers write, in the order in which they look for them. */
static const char *find_usual(Strings names) {
    static const char *const usual[] = {"model.safetensors", "model.safetensors.index.json",
                                        "diffusion_pytorch_model.safetensors.index.json",
                                        "diffusion_pytorch_model.safetensors"};
    for (int i = 0; i < COUNT_OF(usual); i++)
        for (int j = 0; j < names.count; j++)
            if (!strcmp(names.items[j], usual[i]))
                return usual[i];
    return NULL;
}

/* ---- Refusals ----------------------------------------------------------------------------- */

static const char *list(Arena *arena, Strings names) {
    enum { MAX_LISTED = 8 };
    Text text = {arena};
    for (int i = 0; i < names.count && i < MAX_LISTED; i++)
        text_format(&text, "%s%s", i ? ", " : "", names.items[i]);
    text_put(&text, names.count > MAX_LISTED ? ", ..." : "");
    return text_string(&text);
}

static const char *find_pickle(Arena *arena, Strings names) {
    static const char *const pickles[] = {"*model*.bin", "*.bin.*index.*json", "*.pt", "*.pth",
                                          "*.ckpt"};
    for (int i = 0; i < COUNT_OF(pickles); i++) {
        Strings found = matching(arena, names, pickles[i]);
        if (found.count)
            return found.items[0];
    }
    return NULL;
}

/* The folders in it that have weights: a pipeline's components, or a training run's checkpoints. */
static Strings find_components(Arena *arena, const char *folder, Strings names) {
    Strings components = {0};
    for (int i = 0; i < names.count; i++) {
        Strings inner;
        if (!file_list_folder(arena, join(arena, folder, names.items[i]), &inner, NULL) &&
            (find_checkpoints(arena, inner).count || find_pickle(arena, inner)))
            PUSH(arena, &components, names.items[i]);
    }
    return components;
}

static Status refuse(Arena *arena, const char *folder, Strings names, Strings found, Error *error) {
    Strings components = find_components(arena, folder, names);
    if (components.count && matching(arena, names, "*model_index.json").count)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is a diffusers pipeline, with a model in each of its folders (%s); name "
                    "one, such as %s",
                    folder, list(arena, components),
                    join(arena, folder, components.items[components.count - 1]));
    if (found.count)
        return FAIL(
            error, DTYPEC_BAD_INPUT,
            "%s could mean any of %d files (%s); name one, or a shard index that joins them",
            folder, found.count, list(arena, found));
    const char *pickle = find_pickle(arena, names);
    if (pickle)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has no .safetensors file, only a pickle (%s), which is never loaded "
                    "because it can run code; convert it with safetensors.torch.save_file",
                    folder, pickle);
    if (components.count)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has no .safetensors file of its own; name a folder in it that has weights "
                    "(%s)",
                    folder, list(arena, components));
    return FAIL(error, DTYPEC_BAD_INPUT,
                "%s has no .safetensors file or shard index, and no .npy file", folder);
}

/* ---- The folder --------------------------------------------------------------------------- */

/* In a Hugging Face cache, models--OWNER--NAME/refs/main names the current folder in snapshots/.
 * Any other folder stands for itself. */
static Status enter_snapshot(Arena *arena, const char **folder, Error *error) {
    enum { MAX_REFERENCE_BYTES = 256 };
    const char *snapshots = join(arena, *folder, "snapshots");
    if (!file_is_folder(snapshots) || !file_is_folder(join(arena, *folder, "blobs")))
        return DTYPEC_OK;
    Strings names = {0};
    TRY(file_list_folder(arena, snapshots, &names, error));
    Bytes current = {""};
    (void)file_read(arena, join(arena, *folder, "refs/main"), MAX_REFERENCE_BYTES, &current, NULL);
    const char *wanted = arena_string(arena, current.bytes, strcspn(current.bytes, "\r\n"));
    for (int i = 0; i < names.count; i++) {
        if (names.count == 1 || !strcmp(names.items[i], wanted)) {
            *folder = join(arena, snapshots, names.items[i]);
            return DTYPEC_OK;
        }
    }
    return FAIL(error, DTYPEC_BAD_INPUT, "%s has no current snapshot; name a folder in %s", *folder,
                snapshots);
}

Status model_folder_read(Arena *arena, const char *path, ModelFolder *folder, Error *error) {
    TRY(enter_snapshot(arena, &path, error));
    *folder = (ModelFolder){path};
    Strings names = {0};
    TRY(file_list_folder(arena, path, &names, error));
    Strings found = find_checkpoints(arena, names);
    const char *name = find_usual(names);
    if (!name && found.count == 1)
        name = found.items[0];
    if (name) {
        folder->checkpoint = join(arena, path, name);
        return DTYPEC_OK;
    }
    Strings arrays = matching(arena, names, "*.npy");
    if (found.count || !arrays.count)
        return refuse(arena, path, names, found, error);
    for (int i = 0; i < arrays.count; i++)
        PUSH(arena, &folder->arrays, join(arena, path, arrays.items[i]));
    return DTYPEC_OK;
}
