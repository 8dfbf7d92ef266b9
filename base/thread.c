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

int count_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}
