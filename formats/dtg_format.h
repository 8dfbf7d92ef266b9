/* What the writer and the reader of .dtg files share. docs/formats.md has the layout. */
#ifndef FORMATS_DTG_FORMAT_H
#define FORMATS_DTG_FORMAT_H

#include <stddef.h>

#include "formats/dtg.h"

/* As in PNG, it shows a transfer that changed line ends or cleared the top bit. */
#define DTG_SIGNATURE "\211DTG"
#define DTG_MAGIC DTG_SIGNATURE "\r\n\032\n"

enum { DTG_VERSION = 1 };

typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t length;   /* of the body, which follows */
    uint64_t checksum; /* hash_bytes of the body */
} DtgHeader;

_Static_assert(sizeof(DtgHeader) == 32, "the header is written as it lies in memory");

typedef struct {
    ParameterKind kind;
    size_t offset; /* in a Node */
} DtgField;

_Static_assert(sizeof(dt_reduction) == sizeof(int), "a reduction is stored as an int");

/* A node's optional fields, by their bits in its mask. The list only ever grows at the end. */
static const DtgField dtg_fields[] = {
    {PARAMETER_STRING, offsetof(Node, location.file)},
    {PARAMETER_INT, offsetof(Node, location.line)},
    {PARAMETER_INT, offsetof(Node, location.column)},
    {PARAMETER_STRING, offsetof(Node, scope)},
    {PARAMETER_BOOL, offsetof(Node, implicit)},
#define ATTRIBUTE(enumerator, member, type, kind) \
    {PARAMETER_##kind, offsetof(Node, attributes) + offsetof(Attributes, member)},
#include "graph/ops.def"
};

_Static_assert(sizeof dtg_fields / sizeof *dtg_fields < 64, "a node's mask has 64 bits");

/* A later result is stored as "topk.indices". Its own name, "topk_indices", is taken: in older
 * files it is an op that reads topk's operand. */
static inline const char *dtg_op_name(Arena *arena, Op op) {
    if (op_producer(op) == op)
        return op_name(op);
    return arena_format(arena, "%s.%s", op_name(op_producer(op)), op_result(op).name);
}

#endif
