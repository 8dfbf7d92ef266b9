add_library(dtypec_codegen STATIC
  value.c lower.c lower_basic.c lower_control.c lower_index.c lower_layers.c lower_product.c
  lower_reduce.c lower_stages.c lower_attention.c lower_state.c lower_collective.c lower_piece.c
  index.c access.c fuse.c likeness.c kernel.c arrange.c passes.c schedule.c
  print.c emit_c.c emit_cuda.c
  plan.c lifetimes.c traffic.c plan_print.c)
target_link_libraries(dtypec_codegen PUBLIC dtypec_graph)

dtypec_embed(dtypec_codegen kernels_types "${PROJECT_SOURCE_DIR}/kernels/types.h")
dtypec_embed(dtypec_codegen kernels_scalar "${PROJECT_SOURCE_DIR}/kernels/scalar.h")
dtypec_embed(dtypec_codegen kernels_cpu "${PROJECT_SOURCE_DIR}/kernels/cpu.h")
dtypec_embed(dtypec_codegen kernels_cuda "${PROJECT_SOURCE_DIR}/kernels/cuda.cuh")
