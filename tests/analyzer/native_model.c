/* Enough of model.h to link a model file and run it, where every tensor is one number.
 *
 * The model lists its graphs in `graphs`. Each is run for each three arguments, which give the
 * input "x" and the sizes "m" and "n". A run prints its outputs, and then an empty line. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dtypec/model.h>

extern void (*const graphs[])(void); /* NULL ends them */

typedef struct {
    int64_t integer;
    double real;
    bool is_real;
} Value;

static char **given;

/* Nothing is freed: the program is short. */
static void *allocate(size_t size) {
    void *memory = malloc(size);
    if (!memory)
        abort();
    return memory;
}

static dt_tensor tensor(Value value) {
    return (dt_tensor){memcpy(allocate(sizeof value), &value, sizeof value)};
}

static int64_t integer(dt_tensor x) {
    return ((const Value *)x.edge)->integer;
}

dt_tensor dt_int(int64_t value) {
    return tensor((Value){value});
}

dt_tensor dt_float(double value) {
    return tensor((Value){.real = value, .is_real = true});
}

/* The models cast only what has that dtype in all but name. */
dt_tensor dt_cast(dt_tensor x, dt_dtype dtype) {
    (void)dtype;
    return x;
}

dt_tensor dt_input(const char *name, dt_dtype dtype, dt_ints shape) {
    (void)name, (void)dtype, (void)shape;
    return dt_int(strtoll(given[0], NULL, 10));
}

int64_t dt_dim(const char *name) {
    return strtoll(given[*name == 'm' ? 1 : 2], NULL, 10);
}

int64_t dt_dim_range(const char *name, int64_t low, int64_t high) {
    (void)low, (void)high;
    return dt_dim(name);
}

const char *dt_name(const char *format, ...) {
    enum { LONGEST_NAME = 256 };
    char *name = allocate(LONGEST_NAME);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name, LONGEST_NAME, format, arguments);
    va_end(arguments);
    return name;
}

dt_tensor dt_add(dt_tensor a, dt_tensor b) {
    return dt_int(integer(a) + integer(b));
}

dt_tensor dt_mod(dt_tensor a, dt_tensor b) {
    return dt_int((integer(a) % integer(b) + integer(b)) % integer(b));
}

dt_tensor dt_lt(dt_tensor a, dt_tensor b) {
    return dt_int(integer(a) < integer(b));
}

bool dt_when(dt_tensor predicate) {
    return integer(predicate);
}

void dt_output(const char *name, dt_tensor x) {
    const Value *value = x.edge;
    if (value->is_real)
        printf("%s = %.17g\n", name, value->real);
    else
        printf("%s = %lld\n", name, (long long)value->integer);
}

int main(int count, char **words) {
    for (int i = 0; graphs[i]; i++) {
        for (given = words + 1; given + 3 <= words + count; given += 3) {
            graphs[i]();
            printf("\n");
        }
    }
    return 0;
}
