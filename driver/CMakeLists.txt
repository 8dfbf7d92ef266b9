file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_driver STATIC ${sources})
target_link_libraries(dtypec_driver PUBLIC dtypec_report dtypec_analyzer PkgConfig::JANSSON)
