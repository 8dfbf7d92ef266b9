# Stand-ins for the CUDA driver and NVIDIA's libraries, left in <build>/gpusim. None is installed.
# The target gpusim builds them all.

if(NOT NvidiaHeaders_FOUND)
  message(STATUS "The GPU simulator is not built: NVIDIA's headers were not found")
  return()
endif()

add_custom_target(gpusim)

# The simulator runs where it is built, and is much faster with AVX2 and FMA.
include(CheckCSourceRuns)
check_c_source_runs("int main(void) { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
                    GPUSIM_HAS_X86_64_V3)

function(gpusim_library target name version)
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${target} PUBLIC Nvidia::headers PRIVATE m)
  # Whole models run on these, so they are optimized in every kind of build.
  target_compile_options(${target} PRIVATE -O3 -fno-math-errno -fno-semantic-interposition)
  # It checks each kernel's accesses itself, and ASan would make it several times slower.
  if(DTYPEC_SANITIZE MATCHES "address")
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
  endif()
  if(GPUSIM_HAS_X86_64_V3)
    target_compile_options(${target} PRIVATE -march=x86-64-v3 -mtune=skylake)
  endif()
  # nodelete: the counters and the signal handler outlive a dlclose.
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,nodelete")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SUFFIX ".so.${version}"
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/gpusim"
    BUILD_RPATH_USE_ORIGIN ON
    LINK_DEPENDS "${exports}")
  add_dependencies(gpusim ${target})
endfunction()

gpusim_library(gpusim_cuda cuda 1
  core/array.c core/counters.c core/fault.c core/float_format.c core/memory.c core/overlap.c
  core/settings.c
  ptx/flow.c ptx/instruction.c ptx/kernel.c ptx/lexer.c ptx/module.c ptx/opcode.c ptx/parser.c
  ptx/rows.c ptx/symbols.c
  machine/access.c machine/async_copy.c machine/collective.c machine/control.c machine/conversion.c
  machine/float.c machine/integer.c machine/launch.c machine/matrix.c machine/request.c
  machine/shared_memory.c machine/warp.c machine/wmma.c
  driver/capture.c driver/context.c driver/device.c driver/driver.c driver/errors.c driver/launch.c
  driver/library.c driver/module.c driver/transfer.c)
target_link_libraries(gpusim_cuda PRIVATE Threads::Threads)
set_source_files_properties(machine/float.c PROPERTIES COMPILE_OPTIONS -frounding-math)

gpusim_library(gpusim_cudart gpusim_cudart 1 cudart/cudart.c)
target_link_libraries(gpusim_cudart PRIVATE gpusim_cuda ${CMAKE_DL_LIBS})

file(STRINGS "${NVIDIA_INCLUDE_DIR}/cublas_api.h" cublas_major REGEX "define CUBLAS_VER_MAJOR")
string(REGEX MATCH "[0-9]+" cublas_major "${cublas_major}")
set(elements core/float_format.c library/elements.c)
set(products ${elements} cublas/calls.c cublas/product.c)
gpusim_library(gpusim_cublas cublas ${cublas_major} ${products} cublas/cublas.c)
gpusim_library(gpusim_cublaslt cublasLt ${cublas_major} ${products} cublas/lt.c cublas/lt_descriptors.c)
target_link_libraries(gpusim_cublas PRIVATE gpusim_cuda)
target_link_libraries(gpusim_cublaslt PRIVATE gpusim_cuda)
# Whatever runs products on the simulator must never find a real library in place of one of these.
add_dependencies(gpusim_cublas gpusim_cublaslt)

# Both answer to the names of CUDA 12 and of CUDA 13.
set(other_majors 12 13)
list(REMOVE_ITEM other_majors ${cublas_major})
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/gpusim")
foreach(major ${other_majors})
  foreach(name libcublas libcublasLt)
    file(CREATE_LINK ${name}.so.${cublas_major} "${CMAKE_BINARY_DIR}/gpusim/${name}.so.${major}"
         SYMBOLIC)
  endforeach()
endforeach()

if(CUDNN_INCLUDE_DIR)
  gpusim_library(gpusim_cudnn cudnn 9
    ${elements} cudnn/convolution.c cudnn/cudnn.c cudnn/descriptors.c)
  target_link_libraries(gpusim_cudnn PRIVATE gpusim_cuda)
  add_dependencies(gpusim_cublas gpusim_cudnn)
endif()

if(TARGET Nccl::headers)
  gpusim_library(gpusim_nccl nccl 2 core/float_format.c nccl/link.c nccl/nccl.c nccl/reduction.c)
  target_link_libraries(gpusim_nccl PUBLIC Nccl::headers PRIVATE gpusim_cuda)
endif()

if(CRITERION_FOUND AND NOT DTYPEC_SANITIZE)
  add_subdirectory(tests)
endif()
