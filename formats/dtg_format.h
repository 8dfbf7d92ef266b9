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

typedef enum {
    FIELD_FLAG,
    FIELD_INT,
    FIELD_INT64,
    FIELD_REAL,
    FIELD_STRING,
    FIELD_SIZE,
    FIELD_INTS,
    FIELD_DATA,
} FieldKind;

typedef struct {
    FieldKind kind;
    size_t offset; /* in a Node */
} DtgField;

_Static_assert(sizeof(dt_reduction) == sizeof(int), "a reduction is stored as an int");

/* A node's optional fields, by their bits in its mask. The list only ever grows at the end. */
static const DtgField dtg_fields[] = {
    {FIELD_STRING, offsetof(Node, location.file)},
    {FIELD_INT, offsetof(Node, location.line)},
    {FIELD_INT, offsetof(Node, location.column)},
    {FIELD_STRING, offsetof(Node, scope)},
    {FIELD_FLAG, offsetof(Node, implicit)},
    {FIELD_STRING, offsetof(Node, attributes.name)},
    {FIELD_DATA, offsetof(Node, attributes.data)},
    {FIELD_SIZE, offsetof(Node, attributes.value)},
    {FIELD_SIZE, offsetof(Node, attributes.start)},
    {FIELD_SIZE, offsetof(Node, attributes.stop)},
    {FIELD_SIZE, offsetof(Node, attributes.before)},
    {FIELD_SIZE, offsetof(Node, attributes.after)},
    {FIELD_INT64, offsetof(Node, attributes.step)},
    {FIELD_INT, offsetof(Node, attributes.axis)},
    {FIELD_INT, offsetof(Node, attributes.groups)},
    {FIELD_INT, offsetof(Node, attributes.root)},
    {FIELD_INTS, offsetof(Node, attributes.axes)},
    {FIELD_INTS, offsetof(Node, attributes.stride)},
    {FIELD_INTS, offsetof(Node, attributes.padding)},
    {FIELD_INTS, offsetof(Node, attributes.dilation)},
    {FIELD_INTS, offsetof(Node, attributes.window)},
    {FIELD_INTS, offsetof(Node, attributes.group)},
    {FIELD_REAL, offsetof(Node, attributes.eps)},
    {FIELD_REAL, offsetof(Node, attributes.scale)},
    {FIELD_INT, offsetof(Node, attributes.reduction)},
    {FIELD_FLAG, offsetof(Node, attributes.keep)},
    {FIELD_FLAG, offsetof(Node, attributes.causal)},
};

/* Only the shapes that graph_add takes from its caller are stored: it infers the others again. */
static inline bool dtg_stores_shape(Op op) {
    return op_traits(op)->family == FAMILY_SOURCE || op == OP_RESHAPE || op == OP_EXPAND;
}

#endif
