/* The workers are processes, because the analyzer forks for each parse, which is safe only where
 * no other thread is running. Each takes the next file from a shared counter, and appends its
 * results to a file in memory that is read once all have ended. */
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
#include "cli/progress.h"
#include "driver/serialization.h"

typedef struct {
    atomic_int next, done;
} Counters;

typedef struct {
    Arena *arena;
    const Arguments *arguments;
    const Drafts *drafts;
    ModelFiles *models;
    Counters *counters; /* shared with the workers */
    int threads;        /* for each file */
} Batch;

/* `length` bytes follow: a parcel, or the message of a failure with its NUL. */
typedef struct {
    int model;
    bool failed;
    size_t length;
} Envelope;

/* ---- One file ----------------------------------------------------------------------------- */

typedef struct {
    const Batch *batch;
    const ModelFile *model;
    Text serialized; /* its arena is for this file alone */
} Job;

static Status check_and_pack(void *context, Error *error) {
    Job *job = context;
    Arena *arena = job->serialized.arena;
    Setup setup;
    TRY(setup_make(arena, job->batch->arguments, job->model->path, job->model->named, &setup,
                   error));
    for (int i = 0; i < job->batch->drafts->count; i++)
        PUSH(arena, &setup.options.buffers, job->batch->drafts->items[i]);
    setup.options.threads = job->batch->threads;
    Analysis analysis;
    TRY(setup_analyze(arena, &setup, &analysis, error));
    analysis_serialize(&job->serialized, &analysis);
    return DTYPEC_OK;
}

/* The bytes that follow the envelope last as long as `scratch` and `failure`. */
static const char *check_one(const Batch *batch, Arena *scratch, Envelope *envelope,
                             Error *failure) {
    Job job = {batch, &batch->models->items[envelope->model], {scratch}};
    envelope->failed = guard(check_and_pack, &job, failure) != DTYPEC_OK;
    envelope->length = envelope->failed ? strlen(failure->message) + 1 : job.serialized.length;
    batch->counters->done++;
    return envelope->failed ? failure->message : job.serialized.bytes;
}

static void deliver(const Batch *batch, Envelope envelope, const char *content) {
    ModelFile *model = &batch->models->items[envelope.model];
    content = arena_copy(batch->arena, content, envelope.length);
    model->failure = envelope.failed ? content : NULL;
    if (!envelope.failed)
        model->analysis = analysis_deserialize(batch->arena, content);
}

static void work_alone(const Batch *batch) {
    Arena *scratch = arena_child(batch->arena);
    for (int i = 0; i < batch->models->count; i++) {
        Envelope envelope = {i};
        Error failure;
        const char *content = check_one(batch, scratch, &envelope, &failure);
        deliver(batch, envelope, content);
        arena_free(scratch);
    }
}

/* ---- Workers ------------------------------------------------------------------------------ */

static _Noreturn void work(const Batch *batch, int mailbox) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    Arena scratch = {0};
    Envelope envelope = {0};
    while ((envelope.model = batch->counters->next++) < batch->models->count) {
        Error failure;
        const char *content = check_one(batch, &scratch, &envelope, &failure);
        if (file_put(mailbox, (Bytes){(const char *)&envelope, sizeof envelope}) ||
            file_put(mailbox, (Bytes){content, envelope.length}))
            break;
        arena_free(&scratch);
    }
    _exit(0);
}

/* What a worker was still writing when it died is left out. */
static void empty_mailbox(const Batch *batch, int mailbox) {
    struct stat facts;
    size_t length = fstat(mailbox, &facts) ? 0 : (size_t)facts.st_size;
    char *bytes = length ? mmap(NULL, length, PROT_READ, MAP_PRIVATE, mailbox, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED)
        return;
    for (size_t at = 0; length - at >= sizeof(Envelope);) {
        Envelope envelope;
        memcpy(&envelope, bytes + at, sizeof envelope);
        at += sizeof envelope;
        if (envelope.length > length - at)
            break;
        deliver(batch, envelope, bytes + at);
        at += envelope.length;
    }
    (void)munmap(bytes, length);
}

typedef struct {
    pid_t process;
    int mailbox;
} Worker;

static bool start_worker(const Batch *batch, Worker *worker) {
    worker->mailbox = memfd_create("dtypec", MFD_CLOEXEC);
    if (worker->mailbox < 0)
        return false;
    worker->process = fork();
    if (!worker->process)
        work(batch, worker->mailbox);
    if (worker->process < 0)
        (void)close(worker->mailbox);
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
        empty_mailbox(batch, workers[i].mailbox);
        (void)close(workers[i].mailbox);
    }
    return DTYPEC_OK;
}

/* ---- The whole ---------------------------------------------------------------------------- */

static void release_counters(void *counters) {
    progress_end();
    (void)munmap(counters, sizeof(Counters));
}

Status batch_check(Arena *arena, const Arguments *arguments, const Drafts *drafts,
                   ModelFiles *models, Error *error) {
    for (ModelFile *model = models->items; model < models->items + models->count; model++)
        *model = (ModelFile){
            model->path, model->named,
            .failure = arena_format(arena, "%s: the check crashed or was killed", model->path)};
    Counters *counters =
        mmap(NULL, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counters == MAP_FAILED)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    arena_defer(arena, release_counters, counters);

    int jobs = arguments->jobs ? (int)arguments->jobs : count_cores();
    int worker_count = (int)larger(smaller(jobs, models->count), 1);
    Batch batch = {arena, arguments, drafts, models, counters, jobs / worker_count};
    Status status = DTYPEC_OK;
    progress_begin_counting("checking", &counters->done, models->count);
    if (worker_count < 2)
        work_alone(&batch);
    else
        while (!status && counters->next < models->count)
            status = run_workers(&batch, worker_count, error);
    progress_end();
    return status;
}
