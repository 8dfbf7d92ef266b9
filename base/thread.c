#include "base/thread.h"

#include <sched.h>

int thread_start(pthread_t *thread, size_t stack_bytes, void *(*work)(void *context),
                 void *context) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    failure = pthread_attr_setstacksize(&attributes, stack_bytes);
    if (!failure)
        failure = pthread_create(thread, &attributes, work, context);
    (void)pthread_attr_destroy(&attributes);
    return failure;
}

void thread_move_away(pthread_t thread) {
    cpu_set_t all;
    int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof all, &all))
        return;
    cpu_set_t others = all;
    CPU_CLR((size_t)here, &others);
    if (!pthread_setaffinity_np(thread, sizeof others, &others))
        (void)pthread_setaffinity_np(thread, sizeof all, &all);
}

int count_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}
