/* The project file. */
#include "driver/project.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

static Samples make_samples(Arena *arena) {
    static const char every_key[] =
        "{\"version\": 1,\n"
        " \"exclude\": [\"old/\", \"./*.inc.c\"],\n"
        " \"include\": \"../include\",\n"
        " \"define\": [\"LAYERS=2\"],\n"
        " \"build-dir\": \"/build\",\n"
        " \"set\": {\"dtype\": \"bf16\", \"causal\": true, \"batch\": 8},\n"
        " \"weights\": [\"a\", \"b\"], \"weights-prefix\": \"old=new\",\n"
        " \"silence\": [\"operand-mismatch\"],\n"
        " \"baseline\": \"old.json\", \"signatures\": \"kernels\",\n"
        " \"scripts\": [\"a.py\", {\"module\": \"b.c\", \"args\": [\"-x\"], \"gpu\": \"t4\"},\n"
        "             {\"file\": \"d.py\", \"folder\": \"e\", \"world-size\": 2, \"steps\": 3}],\n"
        " \"overrides\": [{\"files\": \"models/*\", \"set\": {\"batch\": 2}, \"world-size\": 4},\n"
        "               {\"files\": [\".\"], \"warnings-as-errors\": false}]}\n";
    Samples samples = {0};
    PUSH(arena, &samples, (Bytes){every_key, strlen(every_key)});
    PUSH(arena, &samples, get_file(arena, SOURCE_DIR "/examples/repository/dtypec.json"));
    return samples;
}

static bool feed(Arena *arena, Bytes input) {
    const char *path = fuzz_file(arena, PROJECT_FILE_NAME, input);
    Project project;
    Error error;
    Status status =
        project_read(arena, path, file_beside(arena, path, "models/training.c"), &project, &error);
    PROMISE(project.path && project.world_size >= 0 && project.world_size <= LARGEST_WORLD_SIZE);
    for (int i = 0; i < project.scripts.count; i++)
        PROMISE(!project.scripts.items[i].file != !project.scripts.items[i].module);
    return was_taken(status, &error);
}

const FuzzTarget fuzz_project = {"project", make_samples, feed, mutate_text};
