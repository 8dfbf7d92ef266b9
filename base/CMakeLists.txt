find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(dtypec_base STATIC arena.c cleanup.c error.c escape.c file.c hash.c library.c lines.c
  map.c memory.c path.c process.c sized_struct.c suggest.c text.c thread.c)
target_include_directories(dtypec_base SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
target_link_libraries(dtypec_base PUBLIC ${CMAKE_DL_LIBS} Threads::Threads)
