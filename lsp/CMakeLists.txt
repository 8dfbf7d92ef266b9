file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_lsp STATIC ${sources})
target_link_libraries(dtypec_lsp PUBLIC dtypec_driver)
