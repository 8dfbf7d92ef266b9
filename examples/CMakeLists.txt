add_executable(embed embed/main.c)
target_link_libraries(embed PRIVATE dtypec_library)
add_executable(embed_executable embed/executable.c)
target_link_libraries(embed_executable PRIVATE dtypec_library)
add_executable(build_graph build_graph.c)
target_link_libraries(build_graph PRIVATE dtypec_library)
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE dtypec_library)
add_executable(serve serve/serve.c)
target_link_libraries(serve PRIVATE dtypec_library)

# Model files are never linked or run. Compiling them shows that they are ordinary C, and puts
# them in compile_commands.json for editors and for `dtypec check -p`.
file(GLOB seeds CONFIGURE_DEPENDS seeds/*.c)
add_library(example_models OBJECT
  fusion.c gpt2.c gpt2_parallel.c llama.c minilm.c resnet18.c embed/classifier.c ${seeds}
  "${PROJECT_SOURCE_DIR}/bench/kernels.c")
target_compile_options(example_models PRIVATE -Wno-missing-prototypes)

# repository/ is a project of its own. Here its program is built on the configuration that passes.
dtypec_add_model(scorer FILE repository/models/scorer.c SET dtype=f32)
add_executable(score repository/score.c)
target_link_libraries(score PRIVATE scorer)
target_include_directories(score PRIVATE repository/include)
target_sources(example_models PRIVATE repository/models/scorer.c repository/models/training.c)
target_include_directories(example_models PRIVATE repository/include)
