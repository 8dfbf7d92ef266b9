add_library(dtypec_rules STATIC
  dtypes.c parts.c rules.c trial.c jax.c numpy.c paddle.c strict.c torch.c
  optimizers.c signature_judge.c signature_parse.c)
dtypec_embed(dtypec_rules embedded_torch_signatures "${CMAKE_CURRENT_SOURCE_DIR}/torch.signatures")
dtypec_embed(dtypec_rules embedded_library_signatures
  "${CMAKE_CURRENT_SOURCE_DIR}/libraries.signatures")
target_link_libraries(dtypec_rules PUBLIC dtypec_graph)
