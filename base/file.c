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
static Status open_regular(const char *path, int *descriptor, size_t *length, Error *error) {
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int reason = errno;
    struct stat facts;
    if (*descriptor < 0 && reason == ENOENT && !lstat(path, &facts))
        return FAIL(
            error, DTYPEC_IO_ERROR,
            "cannot read %s: it is a link to a file that is missing; copy or download that too",
            path);
    if (*descriptor < 0)
        return cannot("read", path, reason, error);
    if (fstat(*descriptor, &facts))
        return cannot("read", path, errno, error);
    if (!S_ISREG(facts.st_mode))
        return FAIL(error, DTYPEC_IO_ERROR, "cannot read %s: it is %s", path,
                    S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    *length = (size_t)facts.st_size;
    return DTYPEC_OK;
}

static Status read_whole(Arena *arena, const char *path, int *descriptor, size_t limit,
                         Bytes *content, Error *error) {
    size_t length;
    TRY(open_regular(path, descriptor, &length, error));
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

static void unmap(void *resource) {
    Bytes *mapping = resource;
    if (mapping->length)
        (void)munmap((void *)mapping->bytes, mapping->length);
}

Status file_map(Arena *arena, const char *path, Bytes *content, Error *error) {
    Bytes *mapping = NEW(arena, Bytes);
    mapping->bytes = "";
    arena_defer(arena, unmap, mapping);

    int descriptor;
    size_t length = 0;
    Status status = open_regular(path, &descriptor, &length, error);
    if (!status && length) {
        void *bytes = mmap(NULL, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (bytes == MAP_FAILED)
            status = cannot("map", path, errno, error);
        else
            *mapping = (Bytes){bytes, length};
    }
    close_descriptor(&descriptor);
    *content = *mapping;
    return status;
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
    const char *draft = file_beside(
        arena, target, arena_format(arena, "dtypec-%ld-%u.part", (long)getpid(), serial++));
    (void)unlink(draft); /* left by a dead process that had our number */
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return cannot("write", path, errno, error);
    if (exists)
        (void)fchmod(descriptor, old.st_mode & 0777); /* some file systems have no modes */
    /* Or after a power cut, the old file could be gone and the new one empty. */
    int code = write_and_close(descriptor, parts, count, exists);
    if (!code && rename(draft, target))
        code = errno;
    if (!code)
        return DTYPEC_OK;
    (void)unlink(draft);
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
