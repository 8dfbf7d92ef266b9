#include "driver/options.h"

#include "base/path.h"

Status driver_protect(const DriverOptions *options, const char *input, Error *error) {
    for (int i = 0; i < COUNT_OF(options->outputs); i++)
        if (path_is_same_file(input, options->outputs[i]))
            return FAIL(error, DTYPEC_BAD_INPUT, "the output would overwrite %s, which is an input",
                        input);
    return DTYPEC_OK;
}

Status driver_protect_tensors(const DriverOptions *options, const TensorFile *input, Error *error) {
    const StoredTensor *tensors = input->tensors.items;
    for (int i = 0; i < input->tensors.count; i++)
        if (!i || tensors[i].path != tensors[i - 1].path)
            TRY(driver_protect(options, tensors[i].path, error));
    return driver_protect(options, input->path, error);
}
