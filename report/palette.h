/* The colours of text output. */
#ifndef REPORT_PALETTE_H
#define REPORT_PALETTE_H

/* Escape sequences, or empty strings for no colour. */
typedef struct {
    const char *strong, *error, *warning, *note, *help, *marker, *gutter, *reset;
} Palette;

extern const Palette palette_plain, palette_colour;

#endif
