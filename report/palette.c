#include "report/palette.h"

const Palette palette_plain = {"", "", "", "", "", "", "", ""};

const Palette palette_colour = {
    .strong = "\033[1m",
    .error = "\033[1;31m",
    .warning = "\033[1;35m",
    .note = "\033[1;36m",
    .help = "\033[1;32m",
    .marker = "\033[32m",
    .gutter = "\033[34m",
    .reset = "\033[0m",
};
