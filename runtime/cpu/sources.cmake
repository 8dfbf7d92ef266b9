file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpu/*.c)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O3)

# A file whose name ends in an instruction set is compiled for it, on x86-64 alone.
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mavx512bf16 -mprefer-vector-width=512)
foreach(isa avx2 avx512)
  file(GLOB_RECURSE own CONFIGURE_DEPENDS cpu/*_${isa}.c)
  if(own AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_property(SOURCE ${own} APPEND PROPERTY COMPILE_OPTIONS ${flags_${isa}})
  elseif(own)
    list(REMOVE_ITEM sources ${own})
  endif()
endforeach()

# With these checks too, the unrolled micro-kernels take minutes to compile.
if(DTYPEC_SANITIZE MATCHES "address")
  set_property(SOURCE cpu/micro/microkernels_avx2.c cpu/micro/microkernels_avx512.c APPEND PROPERTY
               COMPILE_OPTIONS -fno-sanitize=undefined -fno-sanitize-address-use-after-scope)
endif()
target_sources(dtypec_runtime_static PRIVATE ${sources})
