#include "graph/op.h"

#include <stddef.h>
#include <string.h>

static const OpTraits traits[OP_COUNT] = {
#define MAP(enumerator, name, signature, operands, real, integer) \
    {name, FAMILY_MAP, operands, operands, SIGNATURE_##signature, real, integer},
#define OP(enumerator, name, family, required, most) {name, FAMILY_##family, required, most},
#include "graph/ops.def"
};

const OpTraits *op_traits(Op op) {
    return &traits[op];
}

const char *op_name(Op op) {
    return traits[op].name;
}

bool op_find(const char *name, Op *op) {
    for (int i = 0; i < OP_COUNT; i++) {
        if (!strcmp(traits[i].name, name)) {
            *op = (Op)i;
            return true;
        }
    }
    return false;
}
