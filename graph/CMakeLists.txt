file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_graph STATIC ${sources})
target_link_libraries(dtypec_graph PUBLIC dtypec_base m)
