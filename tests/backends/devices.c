#include "tests/backends/devices.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

/* The runtime asks for these by name, and gets the ones that are already loaded. */
dtypec_device use_device(dtypec_device device) {
    static const char *const patterns[] = {BINARY_DIR "/gpusim/libcuda.so.*",
                                           BINARY_DIR "/gpusim/libcublas.so.*"};
    for (int i = 0; device == DTYPEC_DEVICE_CUDA && i < 2; i++) {
        glob_t found;
        if (glob(patterns[i], 0, NULL, &found) != 0)
            cr_skip_test("the simulator was not built: NVIDIA's headers were not found");
        void *library = dlopen(found.gl_pathv[0], RTLD_NOW);
        globfree(&found);
        cr_assert_not_null(library, "%s", dlerror());
    }
    return device;
}

void (*simulator_function(const char *name))(void) {
    void *symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    cr_assert_not_null(symbol, "%s", name);
    void (*function)(void);
    memcpy(&function, &symbol, sizeof function);
    return function;
}
