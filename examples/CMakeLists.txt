add_executable(embed embed/main.c)
target_link_libraries(embed PRIVATE dtypec_library)
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE dtypec_library)

# Model files are never linked or run. Compiling them shows that they are ordinary C, and puts
# them in compile_commands.json for editors and for `dtypec check -p`.
file(GLOB seeds CONFIGURE_DEPENDS seeds/*.c)
add_library(example_models OBJECT
  fusion.c gpt2.c gpt2_parallel.c llama.c minilm.c resnet18.c embed/classifier.c ${seeds})
target_compile_options(example_models PRIVATE -Wno-missing-prototypes)
