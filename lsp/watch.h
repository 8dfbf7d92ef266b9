/* Notices changes to the files that a check has read, or would have read had they existed.
 *
 * It polls the file system, because not every editor watches files, and inotify misses changes on
 * NFS. */
#ifndef LSP_WATCH_H
#define LSP_WATCH_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
    const char *path;
    struct Stamp {
        int64_t inode, size, changed; /* all 0 if the file is missing */
    } stamp;
} Watch;

/* All zeros watches nothing. */
typedef struct {
    Arena arena;
    ARRAY(Watch) files;
} Watches;

/* Now, in nanoseconds, by the clock that files are stamped with. */
int64_t watches_clock(void);

/* The file was read at some time after `read_after`, and may have changed since. */
void watches_add(Watches *watches, const char *path, int64_t read_after);

/* Whether any has changed since it was read, or since this last said so. */
bool watches_poll(Watches *watches);

void watches_clear(Watches *watches);

#endif
