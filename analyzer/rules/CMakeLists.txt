add_library(dtypec_rules STATIC
  dtypes.c parts.c rules.c trial.c jax.c numpy.c paddle.c strict.c torch.c)
target_link_libraries(dtypec_rules PUBLIC dtypec_graph)
