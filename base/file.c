#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"

static Status cannot(const char *verb, const char *path, int code, Error *error) {
    return FAIL(error, DTYPEC_IO_ERROR, "cannot %s %s: %s", verb, path, strerror(code));
}

static void close_descriptor(void *resource) {
    int *descriptor = resource;
    if (*descriptor >= 0)
        (void)close(*descriptor);
    *descriptor = -1;
}

/* Without blocking, because the path may name a pipe that nobody writes to. */
static Status open_regular(const char *path, int *descriptor, struct stat *facts, Error *error) {
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int reason = errno;
    if (*descriptor < 0 && reason == ENOENT && !lstat(path, facts))
        return FAIL(
            error, DTYPEC_IO_ERROR,
            "cannot read %s: it is a link to a file that is missing; copy or download that too",
            path);
    if (*descriptor < 0)
        return cannot("read", path, reason, error);
    if (fstat(*descriptor, facts))
        return cannot("read", path, errno, error);
    if (!S_ISREG(facts->st_mode))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot read %s: it is %s", path,
                    S_ISDIR(facts->st_mode) ? "a folder" : "not a regular file");
    return DTYPEC_OK;
}

static Status read_whole(Arena *arena, const char *path, int *descriptor, size_t limit,
                         Bytes *content, Error *error) {
    struct stat facts;
    TRY(open_regular(path, descriptor, &facts, error));
    size_t length = (size_t)facts.st_size;
    if (length > limit)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has %zu bytes; the limit is %zu", path, length,
                    limit);
    char *bytes = arena_allocate(arena, length + 1, 1);
    size_t done = 0;
    while (done < length) {
        ssize_t got = read(*descriptor, bytes + done, length - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return cannot("read", path, errno, error);
        done += got > 0 ? (size_t)got : 0;
    }
    *content = (Bytes){bytes, done};
    return DTYPEC_OK;
}

Status file_read(Arena *arena, const char *path, size_t limit, Bytes *content, Error *error) {
    int *descriptor = NEW(arena, int);
    *descriptor = -1;
    arena_defer(arena, close_descriptor, descriptor);
    Status status = read_whole(arena, path, descriptor, limit, content, error);
    close_descriptor(descriptor);
    return status;
}

typedef struct Mapping {
    Bytes content;
    const char *path;
    const char *real_path; /* which outlasts a change of the working folder, or of a link */
    struct stat facts;     /* when it was mapped */
    LIST_ENTRY(Mapping) links;
} Mapping;

/* For file_mapped_at. It is under the cleanups' lock, and empty unless they are enabled. */
static LIST_HEAD(, Mapping) mappings;

static void unmap(void *resource) {
    Mapping *mapping = resource;
    if (!mapping->content.length)
        return;
    cleanup_lock();
    if (cleanup_is_enabled())
        LIST_REMOVE(mapping, links);
    cleanup_unlock();
    (void)munmap((void *)mapping->content.bytes, mapping->content.length);
}

static Status map(Mapping *mapping, int descriptor, Error *error) {
    size_t length = (size_t)mapping->facts.st_size;
    void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return cannot("map", mapping->path, errno, error);
    mapping->content = (Bytes){bytes, length};
    cleanup_lock();
    if (cleanup_is_enabled())
        LIST_INSERT_HEAD(&mappings, mapping, links);
    cleanup_unlock();
    return DTYPEC_OK;
}

Status file_map(Arena *arena, const char *path, Bytes *content, Error *error) {
    char real[PATH_MAX];
    Mapping *mapping = NEW(arena, Mapping);
    *mapping = (Mapping){{""},
                         arena_format(arena, "%s", path),
                         arena_format(arena, "%s", realpath(path, real) ? real : path)};
    arena_defer(arena, unmap, mapping);

    int descriptor;
    Status status = open_regular(path, &descriptor, &mapping->facts, error);
    if (!status && mapping->facts.st_size)
        status = map(mapping, descriptor, error);
    close_descriptor(&descriptor);
    *content = mapping->content;
    return status;
}

/* By its path, since a descriptor for each of a folder's arrays could be more than are allowed. */
static Status check_mapping(const void *resource, Error *error) {
    const Mapping *mapping = resource;
    const struct stat *then = &mapping->facts;
    struct stat now;
    if (!mapping->content.length || stat(mapping->real_path, &now) || now.st_dev != then->st_dev ||
        now.st_ino != then->st_ino)
        return DTYPEC_OK;
    if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_IO_ERROR, "%s" FILE_CHANGED, mapping->path);
}

Status file_check_mappings(const Arena *arena, Error *error) {
    return arena_visit(arena, unmap, check_mapping, error);
}

const char *file_mapped_at(const void *address) {
    for (const Mapping *each = LIST_FIRST(&mappings); each; each = LIST_NEXT(each, links))
        if ((uintptr_t)address - (uintptr_t)each->content.bytes < each->content.length)
            return each->path;
    return NULL;
}

int file_raise_descriptor(int *descriptor, int lowest) {
    if (*descriptor >= lowest)
        return 0;
    int raised = fcntl(*descriptor, F_DUPFD_CLOEXEC, lowest);
    if (raised < 0)
        return errno;
    (void)close(*descriptor);
    *descriptor = raised;
    return 0;
}

int file_put(int descriptor, Bytes content) {
    for (size_t done = 0; done < content.length;) {
        ssize_t put = write(descriptor, content.bytes + done, content.length - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){descriptor, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* Closes the descriptor. Returns an errno value. */
static int write_and_close(int descriptor, const Bytes *parts, int count, bool must_last) {
    int code = 0;
    for (int i = 0; i < count && !code; i++)
        code = file_put(descriptor, parts[i]);
    if (must_last && !code && fdatasync(descriptor) && errno != EINVAL)
        code = errno;
    if (close(descriptor) && !code)
        code = errno;
    return code;
}

const char *file_beside(Arena *arena, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return arena_format(arena, "%.*s%s", slash ? (int)(slash - path) + 1 : 0, path, name);
}

/* Unlike realpath, it also reaches a file that is not there yet. NULL if the links go in a circle.
 */
static const char *follow_links(Arena *arena, const char *path) {
    enum { MAX_LINKS = 40 };
    for (int i = 0; i < MAX_LINKS; i++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length < 0)
            return path;
        const char *next = arena_string(arena, target, (size_t)length);
        path = next[0] == '/' ? next : file_beside(arena, path, next);
    }
    return NULL;
}

static void remove_file(void *path) {
    (void)unlink(path);
}

static void forget_cleanup(void *cleanup) {
    cleanup_lock();
    cleanup_remove(cleanup);
    cleanup_unlock();
}

void file_remove_if_interrupted(Arena *arena, const char *path) {
    Cleanup *cleanup = NEW(arena, Cleanup);
    *cleanup = (Cleanup){remove_file, arena_format(arena, "%s", path)};
    cleanup_lock();
    cleanup_add(cleanup);
    cleanup_unlock();
    arena_defer(arena, forget_cleanup, cleanup);
}

/* Under the lock, or a handler on another thread might remove it just before it is made. */
static int create_temporary(const char *path, int *descriptor) {
    (void)unlink(path); /* left by a dead process that had our number */
    cleanup_lock();
    *descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int code = *descriptor < 0 ? errno : file_raise_descriptor(descriptor, STDERR_FILENO + 1);
    cleanup_unlock();
    if (code)
        close_descriptor(descriptor);
    return code;
}

Status file_write(Arena *arena, const char *path, const Bytes *parts, int count, Error *error) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        int descriptor = open(path, O_WRONLY | O_CLOEXEC);
        int code = descriptor < 0 ? errno : write_and_close(descriptor, parts, count, false);
        return code ? cannot("write", path, code, error) : DTYPEC_OK;
    }

    static atomic_uint serial;
    const char *target = follow_links(arena, path);
    if (!target)
        return cannot("write", path, ELOOP, error);
    const char *temporary = file_beside(
        arena, target, arena_format(arena, "dtypec-%ld-%u.part", (long)getpid(), serial++));
    file_remove_if_interrupted(arena, temporary);
    int descriptor, code = create_temporary(temporary, &descriptor);
    if (!code && exists)
        (void)fchmod(descriptor, old.st_mode & 0777); /* some file systems have no modes */
    /* It is synced, or after a power cut the old file could be gone and the new one empty. */
    if (!code)
        code = write_and_close(descriptor, parts, count, exists);
    if (!code && rename(temporary, target))
        code = errno;
    if (!code)
        return DTYPEC_OK;
    (void)unlink(temporary);
    return cannot("write", path, code, error);
}

void file_drop_pages(Bytes part) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)part.bytes % page;
    if (part.length > skipped)
        (void)madvise((char *)part.bytes + skipped, (part.length - skipped) / page * page,
                      MADV_DONTNEED);
}

static void close_folder(void *resource) {
    DIR **folder = resource;
    if (*folder)
        (void)closedir(*folder);
    *folder = NULL;
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

Status file_list_folder(Arena *arena, const char *path, Strings *names, Error *error) {
    *names = (Strings){0};
    DIR **folder = NEW(arena, DIR *);
    arena_defer(arena, close_folder, (void *)folder);
    *folder = opendir(path);
    if (!*folder)
        return cannot("read", path, errno, error);
    for (const struct dirent *entry; (entry = readdir(*folder));)
        if (entry->d_name[0] != '.')
            PUSH(arena, names, arena_string(arena, entry->d_name, strlen(entry->d_name)));
    close_folder((void *)folder);
    if (names->count)
        qsort(names->items, (size_t)names->count, sizeof *names->items, compare_strings);
    return DTYPEC_OK;
}

Status file_make_folders(Arena *arena, const char *path, Error *error) {
    char *prefix = arena_format(arena, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int code = mkdir(prefix, 0700) ? errno : 0;
        if (code && !file_is_folder(prefix))
            return cannot("create", prefix, code, error);
        *slash = '/';
    }
    return DTYPEC_OK;
}

bool file_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}
