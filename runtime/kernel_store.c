/* Starting a compiler costs as much as compiling several kernels. So the missing kernels are dealt
 * into a few programs of about equal length, and those are compiled at once, a thread for each.
 *
 * A kernel's name ends in a digest of its text, its prelude and its compiler, which is also its key
 * here and in the disk cache. The cache's entry for a program lists the names, and is filed under
 * every one of their keys:
 *
 *     k_add_relu_5f0c...\n k_sum_91ab...\n \0 | padding | the program
 *
 * So a kernel is found whichever plan first needed it, and whatever it was compiled with. */
#include "runtime/kernel_store.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/thread.h"

enum {
    KEY_LENGTH = sizeof(Digest) - 1,
    PROGRAM_ALIGNMENT = 32,
    MAX_COMPILERS = 8,
    TEXT_PER_COMPILER = 8 << 10, /* about as slow to compile as a compiler is to start */
};

typedef struct {
    Arena *arena; /* of `code`, which is freed once it is loaded */
    Bytes code;
    void *handle;
} Program;

typedef struct {
    const char *name;
    Program *program;
    bool is_new; /* it has been compiled, and no plan has counted that yet */
} StoredKernel;

typedef struct {
    const GeneratedFunction *function;
    Digest key;
} Request;

/* The missing kernels that may share a program. */
typedef struct {
    const Toolchain *toolchain;
    const Cache *cache;
    Bytes prelude;
    Digest setting;
    Map keys;
    ARRAY(Request) requests;
} Queue;

typedef ARRAY(Queue *) Queues;

struct KernelStore {
    Arena *arena;
    Map kernels;    /* by Place */
    Arena *scratch; /* of the queues */
    Queues queues;
};

typedef struct {
    char key[KEY_LENGTH];
    int device;
} Place;

KernelStore *store_new(Arena *arena) {
    KernelStore *store = NEW(arena, KernelStore);
    *store = (KernelStore){arena, {arena}, arena_child(arena)};
    return store;
}

static void drop_requests(KernelStore *store) {
    store->queues = (Queues){0};
    arena_free(store->scratch);
}

/* ---- Keys and entries --------------------------------------------------------------------- */

static Bytes prelude_of(const Plan *plan) {
    return (Bytes){plan->source.bytes, plan->prelude_length};
}

/* All that shapes a kernel besides its text. */
static Digest setting_of(Arena *arena, const Toolchain *toolchain, const Plan *plan) {
    Text text = {arena};
    text_put(&text, toolchain->compiler.identity);
    text_put(&text, hash_digest(plan->source.bytes, plan->prelude_length).hex);
    return hash_digest(text.bytes, text.length);
}

static Digest key_of(const Digest *setting, const GeneratedFunction *function) {
    Digest parts[] = {*setting, hash_digest(function->pattern, strlen(function->pattern))};
    return hash_digest(parts, sizeof parts);
}

static Place place_of(const Toolchain *toolchain, const char *key) {
    Place place = {.device = toolchain->device};
    memcpy(place.key, key, KEY_LENGTH);
    return place;
}

static StoredKernel *find_kernel(const KernelStore *store, const Toolchain *toolchain,
                                 const char *key) {
    Place place = place_of(toolchain, key);
    return map_get(&store->kernels, &place, sizeof place);
}

static size_t program_offset(size_t names_length) {
    return (names_length / PROGRAM_ALIGNMENT + 1) * PROGRAM_ALIGNMENT;
}

static void add_entry(KernelStore *store, const Toolchain *toolchain, Bytes entry, bool is_new) {
    size_t offset = program_offset(strnlen(entry.bytes, entry.length));
    if (offset >= entry.length)
        return;
    Program *program = NEW(store->arena, Program);
    program->arena = arena_child(store->arena);
    program->code.length = entry.length - offset;
    program->code.bytes = arena_copy(program->arena, entry.bytes + offset, program->code.length);
    for (const char *name = entry.bytes, *end; (end = strchr(name, '\n')); name = end + 1) {
        if (end - name < KEY_LENGTH || find_kernel(store, toolchain, end - KEY_LENGTH))
            continue;
        StoredKernel kernel = {arena_string(store->arena, name, (size_t)(end - name)), program,
                               is_new};
        Place place = place_of(toolchain, end - KEY_LENGTH);
        map_put(&store->kernels, &place, sizeof place,
                arena_copy(store->arena, &kernel, sizeof kernel));
    }
}

/* ---- Requests ----------------------------------------------------------------------------- */

static bool is_same_cache(const Cache *a, const Cache *b) {
    return a->folder && b->folder ? !strcmp(a->folder, b->folder) : a->folder == b->folder;
}

static Queue *queue_for(KernelStore *store, const Toolchain *toolchain, const Cache *cache,
                        const Plan *plan) {
    Digest setting = setting_of(store->scratch, toolchain, plan);
    for (int i = 0; i < store->queues.count; i++) {
        Queue *queue = store->queues.items[i];
        if (!strcmp(queue->setting.hex, setting.hex) && is_same_cache(queue->cache, cache) &&
            queue->toolchain->device == toolchain->device)
            return queue;
    }
    Queue *queue = NEW(store->scratch, Queue);
    *queue = (Queue){toolchain, cache, prelude_of(plan), setting, {store->scratch}};
    PUSH(store->scratch, &store->queues, queue);
    return queue;
}

/* A variant for rare sizes is compiled with the rest, so that a new size costs no compilation. */
static bool is_stored(const Plan *plan, const GeneratedFunction *function) {
    return !function->deferred || function->deferred == &plan->lazy_source;
}

void store_request(KernelStore *store, const Toolchain *toolchain, const Cache *cache,
                   const Plan *plan) {
    Queue *queue = queue_for(store, toolchain, cache, plan);
    for (int i = 0; i < plan->functions.count; i++) {
        const GeneratedFunction *function = plan->functions.items[i];
        Digest key = key_of(&queue->setting, function);
        if (!is_stored(plan, function) || find_kernel(store, toolchain, key.hex) ||
            map_get_string(&queue->keys, key.hex))
            continue;
        Bytes entry;
        if (cache_get(cache, store->scratch, key.hex, &entry))
            add_entry(store, toolchain, entry, false);
        if (!find_kernel(store, toolchain, key.hex)) {
            map_put_string(&queue->keys, key.hex, queue);
            PUSH(store->scratch, &queue->requests, (Request){function, key});
        }
    }
}

/* ---- Compiling ---------------------------------------------------------------------------- */

/* One run of a compiler. */
typedef struct {
    const Queue *queue;
    Text source, entry;
    Strings keys;

    Arena arena; /* the thread's own */
    pthread_t thread;
    bool is_running;
    Bytes program;
    Status status;
    Error error;
} Job;

static Status compile_job(void *context, Error *error) {
    Job *job = context;
    const Compiler *compiler = &job->queue->toolchain->compiler;
    return compiler->compile(compiler->context, &job->arena, job->source.bytes, &job->program,
                             error);
}

static void *run_job(void *context) {
    Job *job = context;
    job->status = guard(compile_job, job, &job->error);
    return NULL;
}

static void await_job(Job *job) {
    if (job->is_running)
        pthread_join(job->thread, NULL);
    job->is_running = false;
}

static void release_job(void *job) {
    await_job(job);
    arena_free(&((Job *)job)->arena);
}

static void add_to_job(Arena *arena, Job *job, const Request *request) {
    const char *name = arena_format(arena, "k_%s_%s", request->function->stem, request->key.hex);
    function_print(&job->source, request->function, name);
    text_format(&job->entry, "%s\n", name);
    PUSH(arena, &job->keys, request->key.hex);
}

static int count_jobs(const Queue *queue) {
    int64_t length = 0;
    for (int i = 0; i < queue->requests.count; i++)
        length += (int64_t)strlen(queue->requests.items[i].function->pattern);
    int64_t most = smaller(smaller(count_cores(), MAX_COMPILERS), queue->requests.count);
    return (int)smaller(larger(length / TEXT_PER_COMPILER, 1), most);
}

/* Each kernel goes to the job that is the shortest so far. */
static Job *deal_jobs(Arena *arena, const Queue *queue, int count) {
    Job *jobs = NEW_ARRAY(arena, Job, count);
    for (Job *job = jobs; job < jobs + count; job++) {
        *job = (Job){queue, {arena}, {arena}};
        arena_defer(arena, release_job, job);
        text_append(&job->source, queue->prelude.bytes, queue->prelude.length);
    }
    for (int i = 0; i < queue->requests.count; i++) {
        Job *shortest = jobs;
        for (Job *job = jobs; job < jobs + count; job++)
            shortest = job->source.length < shortest->source.length ? job : shortest;
        add_to_job(arena, shortest, &queue->requests.items[i]);
    }
    return jobs;
}

static void keep_program(KernelStore *store, Job *job) {
    static const char padding[PROGRAM_ALIGNMENT];
    text_append(&job->entry, padding, program_offset(job->entry.length) - job->entry.length);
    text_append(&job->entry, job->program.bytes, job->program.length);
    Bytes entry = {job->entry.bytes, job->entry.length};
    cache_put_under_all(job->queue->cache, store->scratch, &job->keys, entry);
    add_entry(store, job->queue->toolchain, entry, true);
}

/* This thread does the first job, and any whose thread could not start. */
static void compile_queue(KernelStore *store, const Queue *queue, const Job **failed) {
    int count = count_jobs(queue);
    Job *jobs = deal_jobs(store->scratch, queue, count);
    for (Job *job = jobs + 1; job < jobs + count; job++)
        job->is_running = !thread_start(&job->thread, queue->toolchain->stack_bytes, run_job, job);
    for (Job *job = jobs; job < jobs + count; job++) {
        if (!job->is_running)
            run_job(job);
        await_job(job);
        if (!job->status)
            keep_program(store, job);
        else if (!*failed)
            *failed = job;
    }
}

Status store_compile(KernelStore *store, Error *error) {
    Queues queues = store->queues;
    store->queues = (Queues){0}; /* so that a bail leaves none half done */
    const Job *failed = NULL;
    for (int i = 0; i < queues.count; i++)
        if (queues.items[i]->requests.count)
            compile_queue(store, queues.items[i], &failed);
    Status status = failed ? FAIL(error, failed->status, "%s", failed->error.message) : DTYPEC_OK;
    drop_requests(store);
    return status;
}

/* ---- Loading ------------------------------------------------------------------------------ */

static Status load_kernel(KernelStore *store, const Toolchain *toolchain,
                          const StoredKernel *kernel, void **function, Error *error) {
    const void *context = toolchain->compiler.context;
    Program *program = kernel->program;
    if (!program->handle) {
        TRY(toolchain->load(context, store->arena, program->code, &program->handle, error));
        arena_free(program->arena);
    }
    return toolchain->find(context, program->handle, kernel->name, function, error);
}

Status store_load(KernelStore *store, const Toolchain *toolchain, Cache *cache, const Plan *plan,
                  void **functions, Error *error) {
    drop_requests(store);
    store_request(store, toolchain, cache, plan);
    Digest setting = store->queues.items[0]->setting;
    TRY(store_compile(store, error));
    for (int i = 0; i < plan->functions.count; i++) {
        if (!is_stored(plan, plan->functions.items[i]))
            continue;
        Digest key = key_of(&setting, plan->functions.items[i]);
        StoredKernel *kernel = find_kernel(store, toolchain, key.hex);
        if (!kernel)
            return FAIL(error, DTYPEC_BACKEND_ERROR, "the compiler wrote an empty program");
        TRY(load_kernel(store, toolchain, kernel, &functions[i], error));
        cache->compiled += kernel->is_new;
        kernel->is_new = false;
    }
    return DTYPEC_OK;
}

/* ---- The process's store ------------------------------------------------------------------ */

static struct {
    pthread_mutex_t lock;
    Arena arena;
    KernelStore *store;
} shared = {PTHREAD_MUTEX_INITIALIZER};

/* Another thread may have been changing the parent's. What that has loaded stays loaded. */
static void start_afresh(void) {
    shared.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    shared.arena = (Arena){0};
    shared.store = NULL;
}

static void watch_forks(void) {
    (void)pthread_atfork(NULL, NULL, start_afresh);
}

static Status make_shared(void *context, Error *error) {
    (void)context, (void)error;
    shared.store = store_new(&shared.arena);
    return DTYPEC_OK;
}

KernelStore *store_acquire_shared(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&shared.lock);
    if (!shared.store)
        (void)guard(make_shared, NULL, NULL);
    return shared.store;
}

void store_release_shared(void) {
    if (shared.store)
        drop_requests(shared.store);
    pthread_mutex_unlock(&shared.lock);
}
