/* The driver's calls, apart from what kernels do. */
#include "harness.h"

#include <criterion/redirect.h>
#include <pthread.h>

static const char store_ptx[] = ".version 8.0 .target sm_75 .address_size 64\n"
                                ".entry store(.param .u32 value, .param .u64 to) {\n"
                                "  .reg .b32 r; .reg .b64 p;\n"
                                "  ld.param.u32 r, [value]; ld.param.u64 p, [to];\n"
                                "  st.global.u32 [p], r;\n"
                                "}";

static void set_up(void) {
    cr_redirect_stderr();
    unsetenv("GPUSIM_ARCH");
    unsetenv("GPUSIM_DEVICES");
}

TestSuite(driver, .init = set_up);

static int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    int value;
    SUCCEEDS(cuDeviceGetAttribute(&value, attribute, device));
    return value;
}

static int architecture_of(CUdevice device) {
    return 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Test(driver, has_one_sm_80_device_by_default) {
    int count;
    char name[64];
    CUdevice device;
    FAILS(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED, "cuInit");
    SUCCEEDS(cuInit(0));
    SUCCEEDS(cuDeviceGetCount(&count));
    cr_assert_eq(count, 1);
    FAILS(cuDeviceGet(&device, 1), CUDA_ERROR_INVALID_DEVICE, "no device 1");
    SUCCEEDS(cuDeviceGet(&device, 0));
    cr_assert_eq(architecture_of(device), 80);
    SUCCEEDS(cuDeviceGetName(name, sizeof name, device));
    cr_assert(strstr(name, "simulator"));
}

Test(driver, follows_its_settings) {
    setenv("GPUSIM_DEVICES", "0", true);
    cr_assert_eq(cuInit(0), CUDA_ERROR_NO_DEVICE);
    setenv("GPUSIM_DEVICES", "3", true);
    setenv("GPUSIM_ARCH", "sm_75", true);
    FAILS(cuInit(0), CUDA_ERROR_INVALID_VALUE, "GPUSIM_ARCH is 'sm_75'");
    setenv("GPUSIM_ARCH", "75", true);
    SUCCEEDS(cuInit(0));
    cr_assert_eq(architecture_of(2), 75);
    cr_assert_eq(attribute_of(2, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 64 << 10);
}

Test(driver, answers_without_being_started) {
    const void *table;
    const char *text;
    cr_assert_eq(cuGetExportTable(&table, &(CUuuid){0}), 801);
    SUCCEEDS(cuGetErrorName(CUDA_ERROR_NO_BINARY_FOR_GPU, &text));
    cr_assert_str_eq(text, "CUDA_ERROR_NO_BINARY_FOR_GPU");
    SUCCEEDS(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    cr_assert_str_eq(text, "out of memory");
    cr_assert_eq(cuGetErrorString(12345, &text), CUDA_ERROR_INVALID_VALUE);
}

Test(driver, has_no_use_for_a_cubin) {
    start_device();
    cr_assert_eq(load_ptx("\177ELF\2\1\1"), CUDA_ERROR_NO_BINARY_FOR_GPU);
    cr_assert_str_empty(gpusim_last_fault());
}

Test(driver, copies_and_fills) {
    start_device();
    CUstream stream;
    SUCCEEDS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    uint32_t found[7];
    CUdeviceptr data = allocate(sizeof found);
    SUCCEEDS(cuMemsetD32Async(data, 0x01020304, 5, stream));
    SUCCEEDS(cuMemsetD8Async(data + 4, 0xaa, 3, stream));
    SUCCEEDS(cuMemcpyHtoDAsync(data + 8, &(uint32_t){7}, 4, stream));
    SUCCEEDS(cuMemcpyDtoDAsync(data + 20, data + 4, 8, stream));
    SUCCEEDS(cuMemcpyDtoHAsync(found, data, sizeof found, stream));
    SUCCEEDS(cuStreamSynchronize(stream));
    const uint32_t wanted[] = {0x01020304, 0x01aaaaaa, 7, 0x01020304, 0x01020304, 0x01aaaaaa, 7};
    cr_assert_arr_eq(found, wanted, sizeof found);

    FAILS(cuMemcpyHtoD(data + 1, found, sizeof found), CUDA_ERROR_INVALID_VALUE, "out of bounds");
    FAILS(cuMemsetD32(data, 0, SIZE_MAX / 2), CUDA_ERROR_INVALID_VALUE, "out of bounds");
    FAILS(cuMemsetD32(data + 2, 0, 1), CUDA_ERROR_INVALID_VALUE, "misaligned");
    FAILS(cuMemcpyDtoD(data + 4, data, 8), CUDA_ERROR_INVALID_VALUE, "overlap");
    SUCCEEDS(cuStreamDestroy(stream));
    FAILS(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE, "not a live stream");
}

Test(driver, accounts_for_memory) {
    start_device();
    size_t available, total;
    CUdeviceptr data = allocate(1000);
    cr_assert_eq(data % 256, 0);
    SUCCEEDS(cuMemGetInfo(&available, &total));
    cr_assert_eq(total - available, 1000);
    cr_assert_eq(cuMemAlloc(&(CUdeviceptr){0}, total), CUDA_ERROR_OUT_OF_MEMORY);
    FAILS(cuMemAlloc(&(CUdeviceptr){0}, 0), CUDA_ERROR_INVALID_VALUE, "the size is 0");
    FAILS(cuMemFree(data + 256), CUDA_ERROR_INVALID_VALUE, "did not come from cuMemAlloc");
    SUCCEEDS(cuMemFree(data));
    SUCCEEDS(cuMemGetInfo(&available, &total));
    cr_assert_eq(available, total);
}

Test(driver, takes_parameters_in_one_buffer) {
    start_device();
    SUCCEEDS(load_ptx(store_ptx));
    struct {
        uint32_t value;
        CUdeviceptr to;
    } buffer = {42, allocate(4)};
    size_t size = sizeof buffer;
    /* NOLINTBEGIN(performance-no-int-to-ptr): NVIDIA's keys are integers cast to pointers. */
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    /* NOLINTEND(performance-no-int-to-ptr) */
    SUCCEEDS(cuLaunchKernel(find_kernel("store"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    uint32_t found;
    download(&found, buffer.to, sizeof found);
    cr_assert_eq(found, 42);
    size = 12;
    FAILS(cuLaunchKernel(find_kernel("store"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra),
          CUDA_ERROR_INVALID_VALUE, "a buffer of 16 bytes");
}

Test(driver, forgets_what_is_unloaded_or_released) {
    start_device();
    CUmodule module;
    CUfunction function;
    int threads;
    SUCCEEDS(cuModuleLoadData(&module, store_ptx));
    FAILS(cuModuleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND, "no kernel other");
    SUCCEEDS(cuModuleGetFunction(&function, module, "store"));
    SUCCEEDS(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    cr_assert_eq(threads, 1024);
    SUCCEEDS(cuModuleUnload(module));
    FAILS(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
          CUDA_ERROR_INVALID_HANDLE, "not a live function");

    CUdeviceptr data = allocate(4);
    SUCCEEDS(cuDevicePrimaryCtxRelease(0));
    FAILS(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    start_device();
    FAILS(cuMemsetD8(data, 0, 4), CUDA_ERROR_INVALID_VALUE, "use after free");
}

Test(driver, keeps_devices_apart) {
    setenv("GPUSIM_DEVICES", "2", true);
    start_device();
    CUdeviceptr on_first = allocate(4);
    SUCCEEDS(load_ptx(store_ptx));
    CUfunction of_first = find_kernel("store");

    CUcontext second;
    SUCCEEDS(cuDevicePrimaryCtxRetain(&second, 1));
    SUCCEEDS(cuCtxPushCurrent(second));
    void *arguments[] = {&(uint32_t){1}, &on_first};
    FAILS(cuLaunchKernel(of_first, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL),
          CUDA_ERROR_INVALID_HANDLE, "of the current context");
    SUCCEEDS(load_ptx(store_ptx));
    FAILS(launch("store", (struct shape){1, 1}, arguments), CUDA_ERROR_ILLEGAL_ADDRESS,
          "another device's memory");
    SUCCEEDS(cuCtxPopCurrent(NULL));
    SUCCEEDS(cuLaunchKernel(of_first, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
}

static void *synchronize(void *status) {
    *(CUresult *)status = cuCtxSynchronize();
    return NULL;
}

Test(driver, a_context_is_current_in_one_thread) {
    start_device();
    pthread_t thread;
    CUresult status = CUDA_SUCCESS;
    SUCCEEDS(pthread_create(&thread, NULL, synchronize, &status));
    SUCCEEDS(pthread_join(thread, NULL));
    cr_assert_eq(status, CUDA_ERROR_INVALID_CONTEXT);
    SUCCEEDS(cuCtxSynchronize());
}

Test(driver, keeps_captured_work_for_each_launch_of_the_graph) {
    start_device();
    SUCCEEDS(load_ptx(store_ptx));
    CUdeviceptr to = allocate_zeros(8);
    uint32_t value = 7, found[2];
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    SUCCEEDS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    SUCCEEDS(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    SUCCEEDS(cuLaunchKernel(find_kernel("store"), 1, 1, 1, 1, 1, 1, 0, stream,
                            (void *[]){&value, &to}, NULL));
    SUCCEEDS(cuMemcpyDtoDAsync(to + 4, to, 4, stream));
    SUCCEEDS(cuStreamEndCapture(stream, &graph));
    SUCCEEDS(cuGraphInstantiate(&executable, graph, 0));
    SUCCEEDS(cuGraphDestroy(graph));
    download(found, to, sizeof found);
    cr_assert(found[0] == 0 && found[1] == 0);

    value = 8;
    SUCCEEDS(cuGraphLaunch(executable, stream));
    download(found, to, sizeof found);
    cr_assert(found[0] == 7 && found[1] == 7);
    SUCCEEDS(cuMemFree(to));
    cr_assert_neq(cuGraphLaunch(executable, stream), CUDA_SUCCESS);
    SUCCEEDS(cuGraphExecDestroy(executable));

    SUCCEEDS(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    FAILS(cuMemAlloc(&to, 8), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "being captured");
    FAILS(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "spoilt");
}
