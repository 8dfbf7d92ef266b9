#include "lsp/watch.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

typedef struct Stamp Stamp;

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t watches_clock(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now);
}

static Stamp stamp_of(const char *path) {
    struct stat status;
    if (stat(path, &status))
        return (Stamp){0};
    return (Stamp){(int64_t)status.st_ino, status.st_size, nanoseconds(status.st_ctim)};
}

void watches_add(Watches *watches, const char *path, int64_t read_after) {
    enum { LONGEST_TICK = 10 * 1000 * 1000 };
    Stamp stamp = stamp_of(path);
    /* A stamp from the future is another machine's clock, and would be recent for ever. */
    if (stamp.changed >= read_after && stamp.changed <= watches_clock() + LONGEST_TICK)
        stamp.size = -1;
    PUSH(&watches->arena, &watches->files,
         (Watch){arena_string(&watches->arena, path, strlen(path)), stamp});
}

bool watches_poll(Watches *watches) {
    bool has_changed = false;
    for (int i = 0; i < watches->files.count; i++) {
        Watch *watch = &watches->files.items[i];
        Stamp stamp = stamp_of(watch->path);
        has_changed |= memcmp(&stamp, &watch->stamp, sizeof stamp) != 0;
        watch->stamp = stamp;
    }
    return has_changed;
}

void watches_clear(Watches *watches) {
    arena_free(&watches->arena);
    *watches = (Watches){0};
}
