file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_report STATIC ${sources})
target_link_libraries(dtypec_report PUBLIC dtypec_checker)
dtypec_embed(dtypec_report embedded_explanations "${PROJECT_SOURCE_DIR}/docs/codes.md")

target_sources(dtypec_library PRIVATE from_builders.c report.c)
target_link_libraries(dtypec_library PRIVATE dtypec_report)
