file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_formats STATIC ${sources})
target_link_libraries(dtypec_formats PUBLIC dtypec_graph PkgConfig::JANSSON)
