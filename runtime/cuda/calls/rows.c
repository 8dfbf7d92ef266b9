#include "runtime/cuda/calls/rows.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "codegen/emit/print.h"
#include "runtime/cuda/template.h"

extern const char kernels_rows[];

void row_template_start(RowTemplate *instance, const char *source) {
    instance->source = source;
    instance->settings[0] = '\0';
    row_template_set(instance, "%s", kernels_rows);
}

/* Settings that were cut short would fail to compile. */
void row_template_set(RowTemplate *instance, const char *format, ...) {
    size_t length = strlen(instance->settings);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(instance->settings + length, sizeof instance->settings - length, format,
                    arguments);
    va_end(arguments);
}

DType bits_dtype(int bytes) {
    return bytes == 1 ? DT_U8 : bytes == 2 ? DT_U16 : bytes == 4 ? DT_U32 : DT_U64;
}

static bool is_narrow_float(DType dtype) {
    return dtype_is_float(dtype) && dtype_bytes(dtype) < 4;
}

/* Integers are summed without a sign, so that they wrap. */
void row_template_set_sums(RowTemplate *instance, DType from, DType to) {
    DType sum = compute_dtype(to);
    row_template_set(instance, "typedef %s Sum;\n",
                     type_text(dtype_is_float(sum) ? sum : bits_dtype(dtype_bytes(sum))));
    if (is_narrow_float(from))
        row_template_set(instance, "#define WIDEN f32_from_%s\n", type_text(from));
    else
        row_template_set(instance, "#define WIDEN (Sum)\n");
    if (is_narrow_float(to))
        row_template_set(instance, "#define NARROW %s_from_f32\n", type_text(to));
    else
        row_template_set(instance, "#define NARROW (%s)\n", to == DT_BOOL ? "bool" : type_text(to));
}

Status row_launch_as(Cuda *cuda, const RowTemplate *instance, const char *name, CudaLaunch launch,
                     void **parameters, Error *error) {
    CUfunction function;
    TRY(cuda_template(cuda, instance->source, instance->settings, name, &function, error));
    return cuda_launch(cuda, function, launch, parameters, error);
}

Status row_launch(Cuda *cuda, const RowTemplate *instance, const char *name, int64_t blocks,
                  void **parameters, Error *error) {
    return row_launch_as(cuda, instance, name, (CudaLaunch){{blocks}, {ROW_THREADS}}, parameters,
                         error);
}
