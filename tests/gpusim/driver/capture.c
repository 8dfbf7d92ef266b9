/* The rules are those that cuda.h gives under cuStreamBeginCapture, cuStreamIsCapturing and
 * cuThreadExchangeStreamCaptureMode. It does not list the potentially unsafe calls, so every call
 * that might be one is taken for one. */
#include "driver/capture.h"

#include "core/array.h"
#include "core/counters.h"
#include "core/overlap.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct work {
    work_function *run;
    void *arguments;
    size_t size;
};

/* Both a graph and an executable one. */
struct graph {
    ARRAY_OF(struct work) works;
};

struct capture {
    CUstream stream;
    int device;
    pthread_t thread;
    CUstreamCaptureMode mode;
    bool is_spoilt;
    struct graph *graph;
    struct capture *next;
};

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static void destroy_graph(void *object) {
    struct graph *graph = object;
    for (size_t i = 0; graph && i < graph->works.count; i++)
        free(graph->works.items[i].arguments);
    if (graph)
        free(graph->works.items);
    free(graph);
}

static CUresult append(struct graph *graph, work_function *run, const void *arguments,
                       size_t size) {
    struct work work = {run, malloc(size), size};
    if (work.arguments && ARRAY_PUSH(graph->works, work)) {
        memcpy(work.arguments, arguments, size);
        return CUDA_SUCCESS;
    }
    free(work.arguments);
    return call_fault(CUDA_ERROR_OUT_OF_MEMORY, "out of host memory");
}

/* ---- The rules ---------------------------------------------------------------------------- */

static bool is_legacy(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY;
}

static bool is_own(const struct capture *capture) {
    return pthread_equal(capture->thread, pthread_self());
}

/* The link that points to the stream's capture, or else the last link, which is NULL. */
static struct capture **find_capture(CUstream stream) {
    struct capture **link = &captures;
    while (*link &&
           ((*link)->stream != stream || (stream == CU_STREAM_PER_THREAD && !is_own(*link))))
        link = &(*link)->next;
    return link;
}

bool is_captured(CUstream stream) {
    return *find_capture(stream) != NULL;
}

static bool is_in_context(const struct capture *capture) {
    return capture->device == current_device();
}

static bool blocks_legacy_stream(const struct capture *capture) {
    return is_in_context(capture) && stream_is_blocking(capture->stream);
}

static bool forbids_unsafe_calls(const struct capture *capture) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (is_own(capture))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* Returns whether there was any such capture. */
static bool spoil_those(bool (*is_affected)(const struct capture *capture)) {
    bool has_found = false;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (is_affected(capture))
            has_found = capture->is_spoilt = true;
    return has_found;
}

static CUresult refuse_in_capture(void) {
    return call_fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream is being captured");
}

static CUresult refuse_spoilt(void) {
    return call_fault(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "a call has spoilt the capture");
}

CUresult check_unsafe_call(void) {
    return spoil_those(forbids_unsafe_calls) ? refuse_in_capture() : CUDA_SUCCESS;
}

CUresult check_not_captured(CUstream stream) {
    if (is_legacy(stream) && spoil_those(blocks_legacy_stream))
        return call_fault(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream would wait for a stream that is being captured");
    struct capture *capture = *find_capture(stream);
    if (!capture)
        return CUDA_SUCCESS;
    capture->is_spoilt = true;
    return refuse_in_capture();
}

CUresult wait_for_stream(CUstream stream) {
    CUresult status;
    if ((status = check_stream(stream)) || (status = check_not_captured(stream)) ||
        (status = check_unsafe_call()))
        return status;
    overlap_drain();
    counter_totals.waits++;
    return CUDA_SUCCESS;
}

CUresult wait_for_context(void) {
    if (spoil_those(is_in_context))
        return refuse_in_capture();
    overlap_drain();
    counter_totals.waits++;
    return CUDA_SUCCESS;
}

CUresult submit(CUstream stream, work_function *work, const void *arguments, size_t size) {
    const struct capture *capture = *find_capture(stream);
    if (capture)
        return capture->is_spoilt ? refuse_spoilt() : append(capture->graph, work, arguments, size);
    CUresult status = check_not_captured(stream);
    return status ? status : work(arguments);
}

/* ---- Capturing ---------------------------------------------------------------------------- */

static CUresult check_mode(CUstreamCaptureMode mode) {
    if ((unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    return call_fault(CUDA_ERROR_INVALID_VALUE, "there is no capture mode %d", (int)mode);
}

static CUresult exchange_mode(CUstreamCaptureMode *mode) {
    CUresult status;
    if ((status = check_host_pointer(mode)) || (status = check_mode(*mode)))
        return status;
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    DRIVER_CALL(NEEDS_INIT, exchange_mode(mode));
}

/* To ask about the legacy stream while it is unusable is no fault, and spoils nothing. */
static CUresult get_capture_status(CUstream stream, CUstreamCaptureStatus *result) {
    CUresult status = check_stream(stream);
    if (status)
        return status;
    for (const struct capture *other = captures; other; other = other->next)
        if (is_legacy(stream) && blocks_legacy_stream(other))
            return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const struct capture *capture = *find_capture(stream);
    CUstreamCaptureStatus answer = CU_STREAM_CAPTURE_STATUS_NONE;
    if (capture)
        answer = capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                    : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return give(result, &answer, sizeof answer);
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    DRIVER_CALL(NEEDS_CONTEXT, get_capture_status(hStream, captureStatus));
}

static CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode) {
    if (is_legacy(stream))
        return call_fault(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "the default stream cannot be captured");
    CUresult status;
    if ((status = check_stream(stream)) || (status = check_mode(mode)))
        return status;
    if (is_captured(stream))
        return call_fault(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    struct capture *capture = malloc(sizeof *capture);
    struct graph *graph = calloc(1, sizeof *graph);
    if (!capture || !graph) {
        free(capture);
        free(graph);
        return call_fault(CUDA_ERROR_OUT_OF_MEMORY, "out of host memory");
    }
    *capture =
        (struct capture){stream, current_device(), pthread_self(), mode, false, graph, captures};
    captures = capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    DRIVER_CALL(NEEDS_CONTEXT, begin_capture(hStream, mode));
}

static struct capture take_capture(struct capture **link) {
    struct capture taken = **link;
    free(*link);
    *link = taken.next;
    return taken;
}

void forget_capture(CUstream stream) {
    struct capture **link = find_capture(stream);
    if (*link)
        destroy_graph(take_capture(link).graph);
}

static CUresult hand_over(struct graph *graph, enum handle_kind kind, void *result) {
    CUresult status;
    if ((status = give_handle(result, graph)) || (status = handle_add(kind, graph, destroy_graph)))
        destroy_graph(graph);
    return status;
}

static CUresult end_capture(CUstream stream, CUgraph *result) {
    struct capture **link = find_capture(stream);
    if (!*link)
        return call_fault(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (!is_own(*link) && (*link)->mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        return call_fault(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                          "another thread began the capture");
    struct capture capture = take_capture(link);
    if (!capture.is_spoilt)
        return hand_over(capture.graph, HANDLE_GRAPH, result);
    destroy_graph(capture.graph);
    (void)give_handle(result, NULL);
    return refuse_spoilt();
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    DRIVER_CALL(NEEDS_CONTEXT, end_capture(hStream, phGraph));
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static CUresult instantiate(CUgraphExec *result, const struct graph *graph) {
    CUresult status;
    if ((status = handle_check(HANDLE_GRAPH, graph)) || (status = check_unsafe_call()))
        return status;
    struct graph *copy = calloc(1, sizeof *copy);
    for (size_t i = 0; copy && !status && i < graph->works.count; i++) {
        struct work work = graph->works.items[i];
        status = append(copy, work.run, work.arguments, work.size);
    }
    if (status == CUDA_SUCCESS)
        return hand_over(copy, HANDLE_EXECUTABLE_GRAPH, result);
    destroy_graph(copy);
    return status;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    (void)flags;
    DRIVER_CALL(NEEDS_CONTEXT, instantiate(phGraphExec, (struct graph *)hGraph));
}

static CUresult launch_graph(const struct graph *graph, CUstream stream) {
    CUresult status;
    if ((status = handle_check(HANDLE_EXECUTABLE_GRAPH, graph)) ||
        (status = check_stream(stream)) || (status = check_not_captured(stream)))
        return status;
    overlap_drain();
    for (size_t i = 0; !status && i < graph->works.count; i++)
        status = graph->works.items[i].run(graph->works.items[i].arguments);
    overlap_drain();
    counter_totals.graph_launches += status == CUDA_SUCCESS;
    return status;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    DRIVER_CALL(NEEDS_CONTEXT, launch_graph((struct graph *)hGraphExec, hStream));
}

static CUresult destroy(enum handle_kind kind, const void *graph) {
    CUresult status = handle_check(kind, graph);
    if (status == CUDA_SUCCESS && kind == HANDLE_EXECUTABLE_GRAPH)
        status = check_unsafe_call();
    if (status == CUDA_SUCCESS)
        handle_remove(graph);
    return status;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    DRIVER_CALL(NEEDS_CONTEXT, destroy(HANDLE_GRAPH, hGraph));
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    DRIVER_CALL(NEEDS_CONTEXT, destroy(HANDLE_EXECUTABLE_GRAPH, hGraphExec));
}
