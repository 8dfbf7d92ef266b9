/* XXH3, for tables and for naming things by their content. Not for security. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t hash_bytes(const void *bytes, size_t length);

/* 128 bits, as a string of hexadecimal digits. */
typedef struct {
    char hex[33];
} Digest;

Digest hash_digest(const void *bytes, size_t length);

#endif
