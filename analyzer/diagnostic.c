#include "analyzer/diagnostic.h"

#include <string.h>

void configuration_set(Arena *arena, Configuration *configuration, Setting setting) {
    for (int i = 0; i < configuration->count; i++) {
        if (strcmp(configuration->items[i].name, setting.name) == 0) {
            configuration->items[i] = setting;
            return;
        }
    }
    PUSH(arena, configuration, setting);
}
