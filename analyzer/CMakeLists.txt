# The checker knows no source language, and is part of libdtypec. Only c/ needs libclang.
file(GLOB sources CONFIGURE_DEPENDS *.c causes/*.c control/*.c ranks/*.c typing/*.c warnings/*.c)
file(GLOB public_sources CONFIGURE_DEPENDS builder/*.c)
add_library(dtypec_checker STATIC ${sources} ${public_sources})
target_link_libraries(dtypec_checker PUBLIC dtypec_rules dtypec_formats)

target_sources(dtypec_library PRIVATE ${public_sources})
target_link_libraries(dtypec_library PRIVATE dtypec_checker)

add_subdirectory(c)
