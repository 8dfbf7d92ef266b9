#include "cli/commands/job.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/console.h"
#include "runtime/distributed/ranks.h"

struct Job {
    Invocation *invocation;
    Status (*work)(Invocation *invocation, Error *error);
    const void *communicator;
    Ranks *ranks;
    Text diagnostics;
    bool has_returned; /* and so every rank has the same status */
};

int job_rank(const Job *job) {
    return job ? job->ranks->rank : 0;
}

const void *job_communicator(const Job *job) {
    return job ? job->communicator : NULL;
}

Status job_agree(Job *job, Status status, Error *error) {
    return job ? ranks_conclude(job->ranks, status, error) : status;
}

/* Whether no lower rank has the same text. */
static Status is_first_with(Job *job, const char *what, const char *text, bool *is_first,
                            Error *error) {
    const Bytes *all;
    Bytes own = {text, strlen(text) + 1};
    TRY(job_agree(job, ranks_share(job->ranks, job->invocation->arena, what, own, &all, error),
                  error));
    *is_first = true;
    for (int rank = 0; rank < job->ranks->rank; rank++)
        *is_first &= strcmp(all[rank].bytes, text) != 0;
    return DTYPEC_OK;
}

/* ---- Diagnostics -------------------------------------------------------------------------- */

void job_report(Job *job, const Text *text) {
    if (job)
        text_put(&job->diagnostics, text_string(text));
    else
        console_report(text);
}

Status job_agree_on_model(Job *job, Status status, Error *error) {
    if (!job)
        return status;
    Error sharing_error;
    bool is_first = true;
    Status sharing = is_first_with(job, "diagnostics to compare", text_string(&job->diagnostics),
                                   &is_first, &sharing_error);
    if (is_first)
        console_report(&job->diagnostics);
    if (sharing)
        return FAIL(error, sharing, "%s", sharing_error.message);
    status = job_agree(job, status, error);
    job->invocation->model_errors += status == DTYPEC_BAD_MODEL; /* perhaps another rank's */
    return status;
}

/* ---- Outputs ------------------------------------------------------------------------------ */

/* The file that a temporary one may be renamed to. NULL for a device, a pipe or a dangling link. */
static const char *replaceable(Arena *arena, const char *path, struct stat *old) {
    char real[PATH_MAX];
    const char *target = realpath(path, real) ? arena_format(arena, "%s", real) : path;
    *old = (struct stat){0};
    return lstat(target, old) || S_ISREG(old->st_mode) ? target : NULL;
}

static Status publish(const char *temporary, const char *target, const struct stat *old,
                      Error *error) {
    if (S_ISREG(old->st_mode))
        (void)chmod(temporary, old->st_mode & 0777); /* some file systems have no modes */
    if (rename(temporary, target))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot write %s: %s", target, strerror(errno));
    return DTYPEC_OK;
}

Status job_write_outputs(Job *job, Arena *arena, const char *path, TensorWriter *writer,
                         const Tensor *tensors, int count, Error *error) {
    if (!job)
        return writer(arena, path, tensors, count, error);
    bool writes;
    TRY(is_first_with(job, "outputs to write", path, &writes, error));
    struct stat old;
    const char *target = writes ? replaceable(arena, path, &old) : NULL;
    const char *temporary =
        target ? arena_format(arena, "%s.%ld.part", target, (long)getpid()) : path;
    if (target)
        file_remove_if_interrupted(arena, temporary);
    Status status = writes ? writer(arena, temporary, tensors, count, error) : DTYPEC_OK;
    status = job_agree(job, status, error);
    if (!status)
        status =
            job_agree(job, target ? publish(temporary, target, &old, error) : DTYPEC_OK, error);
    if (status && target)
        (void)unlink(temporary);
    return status;
}

/* ---- The job ------------------------------------------------------------------------------ */

static const char *for_rank(Arena *arena, const char *path, int rank) {
    static const char mark[] = "{rank}";
    Text text = {arena};
    for (const char *at; (at = strstr(path, mark)); path = at + strlen(mark))
        text_format(&text, "%.*s%d", (int)(at - path), path, rank);
    text_put(&text, path);
    return text_string(&text);
}

static void fill_in_paths(Arena *arena, Arguments *arguments, int rank) {
    Strings *lists[] = {&arguments->inputs, &arguments->weights};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (int j = 0; j < lists[i]->count; j++)
            lists[i]->items[j] = for_rank(arena, lists[i]->items[j], rank);
    arguments->output = for_rank(arena, arguments->output, rank);
}

static bool has_other_ranks(const Arguments *arguments) {
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    return size && strcmp(size, "1") != 0 && arguments->world_size != 1;
}

static Status run_rank(void *context, Error *error) {
    Job *job = context;
    Invocation *invocation = job->invocation;
    Arguments *arguments = &invocation->arguments;
    TRY(ranks_open(invocation->arena, job->communicator, (int)arguments->timeout, &job->ranks,
                   error));
    fill_in_paths(invocation->arena, arguments, job->ranks->rank);
    if (!arguments->world_size)
        arguments->world_size = (uint64_t)job->ranks->count;
    invocation->job = job;
    Status status = job->work(invocation, error);
    job->has_returned = true;
    return status;
}

Status job_run(Invocation *invocation, Status (*work)(Invocation *invocation, Error *error),
               Error *error) {
    Arena *outer = invocation->arena;
    if (!has_other_ranks(&invocation->arguments)) {
        fill_in_paths(outer, &invocation->arguments, 0);
        return work(invocation, error);
    }
    Job *job = NEW(outer, Job);
    *job = (Job){invocation, work, .diagnostics = {outer}};
    invocation->arena = arena_child(outer); /* for all that must go before MPI does */
    TRY(ranks_start_job(outer, &job->communicator, error));
    Status status = guard(run_rank, job, error);

    /* mpirun ends every rank when one exits, so the report cannot be left to main. */
    bool must_abort = !job->has_returned || status == DTYPEC_BACKEND_ERROR;
    bool has_model_errors = status == DTYPEC_BAD_MODEL && invocation->model_errors;
    if (status && !has_model_errors && (must_abort || !job->ranks->rank))
        console_report_failure(error);
    invocation->has_reported = true;
    if (must_abort)
        ranks_abort_job(EXIT_TROUBLE);
    arena_free(invocation->arena);
    ranks_end_job();
    return status;
}
