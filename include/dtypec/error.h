/* How dtypec's library reports a failure. It never prints, exits or aborts. */
#ifndef DTYPEC_ERROR_H
#define DTYPEC_ERROR_H

/* The enumeration only ever grows at the end. */
typedef enum {
    DTYPEC_OK,
    DTYPEC_BAD_MODEL,     /* the graph is ill-typed or ill-formed */
    DTYPEC_BAD_INPUT,     /* an argument, a tensor or a file's content was refused */
    DTYPEC_IO_ERROR,      /* a file could not be read or written */
    DTYPEC_UNAVAILABLE,   /* a device, library or compiler is missing */
    DTYPEC_UNSUPPORTED,   /* the graph is valid, but holds something that cannot run */
    DTYPEC_BACKEND_ERROR, /* a compiler, driver or library failed */
    DTYPEC_OUT_OF_MEMORY,
} dtypec_status;

typedef struct {
    dtypec_status status;
    char message[1024]; /* for people; no closing newline */
} dtypec_error;

#endif
