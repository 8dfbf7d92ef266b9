/* The workers are processes, because the analyzer forks for each parse, which is safe only if no
 * other thread is running. Each worker takes the next file from a shared counter, and appends its
 * serialized result to a memfd of its own. The parent reads those when the workers have ended. If
 * all of them crash, it starts new ones for the remaining files. */
#include "driver/batch.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/integer.h"
#include "base/thread.h"
#include "driver/serialization.h"

typedef struct {
    atomic_int next, done;
    void (*end_progress)(void); /* of the display that reads `done`, or NULL */
} Counters;

typedef struct {
    Arena *arena;
    const DriverOptions *options;
    const UnsavedTexts *unsaved;
    ModelFiles *models;
    Counters *counters; /* shared with the workers */
    int threads;        /* for each file */
} Batch;

/* `length` bytes follow: a serialized analysis, or the message of a failure with its NUL. */
typedef struct {
    int model;
    bool failed;
    size_t length;
} ResultHeader;

/* ---- One file ----------------------------------------------------------------------------- */

typedef struct {
    const Batch *batch;
    const ModelFile *model;
    Text serialized; /* its arena is for this file alone */
} Job;

static Status check_and_serialize(void *context, Error *error) {
    Job *job = context;
    Arena *arena = job->serialized.arena;
    Setup setup;
    TRY(setup_make(arena, job->batch->options, job->model->path, job->model->named, &setup, error));
    for (int i = 0; i < job->batch->unsaved->count; i++)
        PUSH(arena, &setup.options.buffers, job->batch->unsaved->items[i]);
    setup.options.threads = job->batch->threads;
    Analysis analysis;
    TRY(setup_analyze(arena, &setup, &analysis, error));
    analysis_serialize(&job->serialized, &analysis);
    return DTYPEC_OK;
}

/* Returns the bytes that follow the header. They last as long as `scratch` and `failure`. */
static const char *check_one(const Batch *batch, Arena *scratch, ResultHeader *header,
                             Error *failure) {
    Job job = {batch, &batch->models->items[header->model], {scratch}};
    header->failed = guard(check_and_serialize, &job, failure) != DTYPEC_OK;
    header->length = header->failed ? strlen(failure->message) + 1 : job.serialized.length;
    batch->counters->done++;
    return header->failed ? failure->message : job.serialized.bytes;
}

static void store_result(const Batch *batch, ResultHeader header, const char *content) {
    ModelFile *model = &batch->models->items[header.model];
    content = arena_copy(batch->arena, content, header.length);
    model->failure = header.failed ? content : NULL;
    if (!header.failed)
        model->analysis = analysis_deserialize(batch->arena, content);
}

static void check_in_process(const Batch *batch) {
    Arena *scratch = arena_child(batch->arena);
    for (int i = 0; i < batch->models->count; i++) {
        ResultHeader header = {i};
        Error failure;
        const char *content = check_one(batch, scratch, &header, &failure);
        store_result(batch, header, content);
        arena_free(scratch);
    }
}

/* ---- Workers ------------------------------------------------------------------------------ */

static _Noreturn void work(const Batch *batch, int results) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    Arena scratch = {0};
    ResultHeader header = {0};
    while ((header.model = batch->counters->next++) < batch->models->count) {
        Error failure;
        const char *content = check_one(batch, &scratch, &header, &failure);
        if (file_put(results, (Bytes){(const char *)&header, sizeof header}) ||
            file_put(results, (Bytes){content, header.length}))
            break;
        arena_free(&scratch);
    }
    _exit(0);
}

/* What a worker was still writing when it died is left out. */
static void read_results(const Batch *batch, int results) {
    struct stat facts;
    size_t length = fstat(results, &facts) ? 0 : (size_t)facts.st_size;
    char *bytes = length ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, results, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return;
    for (size_t at = 0; length - at >= sizeof(ResultHeader);) {
        ResultHeader header;
        memcpy(&header, bytes + at, sizeof header);
        at += sizeof header;
        if (header.length > length - at)
            break;
        store_result(batch, header, bytes + at);
        at += header.length;
    }
    (void)munmap(bytes, length);
}

typedef struct {
    pid_t process;
    int results;
} Worker;

static bool start_worker(const Batch *batch, Worker *worker) {
    worker->results = memfd_create("dtypec", MFD_CLOEXEC);
    if (worker->results < 0)
        return false;
    worker->process = fork();
    if (!worker->process)
        work(batch, worker->results);
    if (worker->process < 0)
        (void)close(worker->results);
    return worker->process > 0;
}

/* Returns when all the workers have ended: having run out of files, or by a crash. */
static Status run_workers(const Batch *batch, int count, Error *error) {
    Worker *workers = NEW_ARRAY(batch->arena, Worker, count);
    int started = 0;
    while (started < count && start_worker(batch, &workers[started]))
        started++;
    if (!started)
        return FAIL(error, DTYPEC_IO_ERROR, "cannot start a worker: %s", strerror(errno));
    for (int i = 0; i < started; i++) {
        while (waitpid(workers[i].process, NULL, 0) < 0 && errno == EINTR)
            continue;
        read_results(batch, workers[i].results);
        (void)close(workers[i].results);
    }
    return DTYPEC_OK;
}

/* ---- The batch ---------------------------------------------------------------------------- */

/* This also runs if the check unwinds, so that no progress display is left reading the counters. */
static void release_counters(void *resource) {
    Counters *counters = resource;
    if (counters->end_progress)
        counters->end_progress();
    (void)munmap(counters, sizeof *counters);
}

Status batch_check(Arena *arena, const DriverOptions *options, const UnsavedTexts *unsaved,
                   ModelFiles *models, Error *error) {
    for (ModelFile *model = models->items; model < models->items + models->count; model++)
        *model = (ModelFile){
            model->path, model->named,
            .failure = arena_format(arena, "%s: the check crashed or was killed", model->path)};
    Counters *counters =
        mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counters == MAP_FAILED)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    counters->end_progress = options->end_progress;
    arena_defer(arena, release_counters, counters);

    int jobs = options->jobs ? options->jobs : count_cores();
    int worker_count = (int)larger(smaller(jobs, models->count), 1);
    Batch batch = {arena, options, unsaved, models, counters, jobs / worker_count};
    Status status = DTYPEC_OK;
    if (options->begin_progress)
        options->begin_progress(&counters->done, models->count);
    if (worker_count < 2)
        check_in_process(&batch);
    else
        while (!status && counters->next < models->count)
            status = run_workers(&batch, worker_count, error);
    if (options->end_progress)
        options->end_progress();
    return status;
}
