#include "base/sized_struct.h"

#include <string.h>

Status read_sized_struct(const void *given, void *copy, size_t size, const char *macro,
                         Error *error) {
    enum { LARGEST = 4096 }; /* any more is an uninitialised field, and not a later version */
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > LARGEST)
        return FAIL(error, DTYPEC_BAD_INPUT, "the struct must start with %s", macro);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return FAIL(error, DTYPEC_UNSUPPORTED, "a field needs a newer dtypec than %s",
                        DTYPEC_VERSION);
    memcpy(copy, given, given_size < size ? given_size : size);
    return DTYPEC_OK;
}
