#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <time.h>

/* From some moment in the past. It never goes back. */
static inline double clock_seconds(void) {
    struct timespec time = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif
