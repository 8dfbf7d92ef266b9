#include "runtime/doctor.h"

#include <unistd.h>

#include "runtime/cpu/compiler.h"
#include "runtime/cpu/gemm/openblas.h"
#include "runtime/cuda/inventory.h"
#include "runtime/probes/batch.h"

#ifdef MPI_LIBRARY_DIR
#include "runtime/distributed/mpi_library.h"
#endif

typedef struct {
    Arena *arena;
    Checkup *checkup;
    Cache cache;
    Error error; /* of the last thing that was tried */
} Doctor;

static void report(Doctor *doctor, Finding finding) {
    finding.detail = arena_string(doctor->arena, finding.detail, strcspn(finding.detail, "\n"));
    PUSH(doctor->arena, &doctor->checkup->findings, finding);
}

static void report_error(Doctor *doctor, const char *subject, Status status) {
    report(doctor, (Finding){status == DTYPEC_UNAVAILABLE ? FINDING_MISSING : FINDING_FAILED,
                             subject, doctor->error.message});
}

static void report_library(Doctor *doctor, const char *subject, Status status,
                           const LibraryFacts *facts) {
    if (status)
        report_error(doctor, subject, status);
    else
        report(doctor,
               (Finding){FINDING_OK, subject,
                         arena_format(doctor->arena, "%s, %s", facts->version, facts->path)});
}

/* ---- The CPU ------------------------------------------------------------------------------ */

static Status describe_clang(Arena *arena, LibraryFacts *facts, Error *error) {
    TRY(cpu_find_clang(arena, &facts->path, error));
    return cpu_clang_version(arena, facts->path, &facts->version, error);
}

static void examine_cpu(Doctor *doctor) {
    Arena *scratch = arena_child(doctor->arena);
    Backend *cpu;
    LibraryFacts facts;
    Status opened = cpu_open(scratch, 0, &cpu, &doctor->error);
    if (opened)
        report_error(doctor, "CPU", opened);
    else
        report(doctor, (Finding){FINDING_OK, "CPU", cpu->name});
    Status status = describe_clang(scratch, &facts, &doctor->error);
    report_library(doctor, "clang", status, &facts);
    doctor->checkup->can_run |= !opened && !status;
    report_library(doctor, "OpenBLAS", cpu_blas_describe(scratch, &facts, &doctor->error), &facts);
    arena_free(scratch);
}

static void examine_cache(Doctor *doctor) {
    const char *folder = doctor->cache.folder;
    Finding finding = {FINDING_OK, "cache", folder};
    if (!folder)
        finding = (Finding){FINDING_MISSING, "cache",
                            "every session compiles and probes afresh: set DTYPEC_CACHE_DIR"};
    else if (!cache_is_usable(&doctor->cache, doctor->arena) || access(folder, W_OK) != 0)
        finding =
            (Finding){FINDING_MISSING, "cache",
                      arena_format(doctor->arena,
                                   "%s must be a folder that you, and only you, can write to: "
                                   "fix that, or set DTYPEC_CACHE_DIR",
                                   folder)};
    report(doctor, finding);
}

/* ---- Ranks -------------------------------------------------------------------------------- */

static Status describe_mpi(Arena *arena, LibraryFacts *facts, Error *error) {
#ifdef MPI_LIBRARY_DIR
    Mpi mpi;
    __typeof__(MPI_Get_library_version) *get_version;
    TRY(mpi_load(&mpi, error));
    facts->path = library_path(&mpi);
    TRY(library_load((const char *[]){facts->path, NULL},
                     &(LibraryFunction){"MPI_Get_library_version"}, 1, (void *)&get_version,
                     error));
    char text[MPI_MAX_LIBRARY_VERSION_STRING] = ""; /* "Open MPI v4.1.4, package: ..." */
    TRY(mpi_check(&mpi, "MPI_Get_library_version", get_version(text, &(int){0}), error));
    const char *version = text + strcspn(text, "0123456789");
    facts->version = arena_string(arena, version, strcspn(version, ", "));
    return DTYPEC_OK;
#else
    (void)arena, (void)facts;
    return FAIL(error, DTYPEC_UNAVAILABLE, "this dtypec was built without it");
#endif
}

static Status describe_nccl(Arena *arena, CudaVersions versions, LibraryFacts *facts,
                            Error *error) {
#ifdef NCCL_LIBRARY_DIR
    struct Nccl {
        int (*get_version)(int *version);
        void (*all_to_all)(void); /* the newest that is needed */
    } nccl;
    static const LibraryFunction functions[] = {
        {"ncclGetVersion"}, {"ncclAlltoAll", offsetof(struct Nccl, all_to_all)}};
    TRY(nvidia_load(arena, NVIDIA_NCCL, versions, functions, COUNT_OF(functions), &nccl, error));
    int version = 0;
    (void)nccl.get_version(&version);
    *facts = (LibraryFacts){
        arena_format(arena, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100),
        library_path(&nccl)};
    return DTYPEC_OK;
#else
    (void)arena, (void)versions, (void)facts;
    return FAIL(error, DTYPEC_UNAVAILABLE, "this dtypec was built without it");
#endif
}

/* ---- CUDA --------------------------------------------------------------------------------- */

static void report_probe(Doctor *doctor, const char *gpu, const ProbeBatch *batch, int index) {
    const Probe *probe = &batch->probes.items[index];
    const ProbeResult *result = &batch->results[index];
    Text detail = {doctor->arena};
    text_format(&detail, "%s (%s)", feature_name(probe->feature), probe_name(doctor->arena, probe));
    if (result->outcome == PROBE_UNAVAILABLE) {
        text_put(&detail, ": its library is missing");
        report(doctor, (Finding){FINDING_MISSING, gpu, detail.bytes});
        return;
    }
    if (result->feature == FEATURE_DEPENDENT_LAUNCH ||
        (result->outcome == PROBE_PASSED && probe_has_chain(probe, batch->backend->target)))
        text_format(&detail, " with %s", feature_name(FEATURE_DEPENDENT_LAUNCH));
    if (result->outcome != PROBE_PASSED)
        text_format(&detail, ": %s", result->reason);
    report(doctor, (Finding){result->outcome == PROBE_PASSED ? FINDING_OK : FINDING_FAILED, gpu,
                             detail.bytes});
}

static Status run_probes(void *context, Error *error) {
    ProbeBatch *batch = context;
    TRY(target_obey_environment(&batch->backend->target, error));
    batch->probes = probes_for_target(batch->arena, batch->backend->target);
    TRY(probe_batch_look_up(batch, true, error));
    probe_batch_start(batch);
    return probe_batch_finish(batch, error);
}

static void probe_gpu(Doctor *doctor, const char *subject, ProbeBatch *batch) {
    Backend *backend = batch->backend;
    Status status = backend->enter(backend, &doctor->error);
    if (status == DTYPEC_OK) {
        status = guard(run_probes, batch, &doctor->error);
        backend->leave(backend);
    }
    if (status)
        report(doctor, (Finding){FINDING_FAILED, subject, doctor->error.message});
    for (int i = 0; !status && i < batch->probes.count; i++)
        report_probe(doctor, subject, batch, i);
    doctor->checkup->can_run |= !status;
}

static void examine_gpu(Doctor *doctor, int gpu) {
    ProbeBatch batch = {arena_child(doctor->arena), NULL, gpu, &doctor->cache};
    const char *subject = arena_format(doctor->arena, "GPU %d", gpu);
    Status status = cuda_open(batch.arena, gpu, NULL, &batch.backend, &doctor->error);
    if (status) {
        report_error(doctor, subject, status);
    } else {
        report(doctor, (Finding){FINDING_OK, subject, batch.backend->name});
        probe_gpu(doctor, subject, &batch);
    }
    arena_free(batch.arena);
}

static void examine_cuda(Doctor *doctor) {
    static const char *const names[] = {[NVIDIA_NVRTC] = "NVRTC",
                                        [NVIDIA_CUBLAS] = "cuBLAS",
                                        [NVIDIA_CUBLASLT] = "cuBLASLt",
                                        [NVIDIA_CUDNN] = "cuDNN"};
    Arena *arena = doctor->arena;
    Error *error = &doctor->error;
    DriverFacts driver;
    if (cuda_describe_driver(arena, &driver, error)) {
        report_error(doctor, "driver", DTYPEC_UNAVAILABLE);
        driver = (DriverFacts){.versions = cuda_versions_for(0)};
    } else {
        report_library(doctor, "driver", DTYPEC_OK, &driver.library);
    }
    LibraryFacts facts;
    for (NvidiaLibrary library = 0; library < COUNT_OF(names); library++)
        report_library(doctor, names[library],
                       cuda_describe_library(arena, library, driver.versions, &facts, error),
                       &facts);
    report_library(doctor, "NCCL", describe_nccl(arena, driver.versions, &facts, error), &facts);
    for (int gpu = 0; gpu < driver.gpus; gpu++)
        examine_gpu(doctor, gpu);
}

void doctor_examine(Arena *arena, Checkup *checkup) {
    *checkup = (Checkup){0};
    Doctor doctor = {arena, checkup, cache_at(arena, NULL)};
    LibraryFacts mpi;
    examine_cpu(&doctor);
    examine_cache(&doctor);
    report_library(&doctor, "Open MPI", describe_mpi(arena, &mpi, &doctor.error), &mpi);
    examine_cuda(&doctor);
}
