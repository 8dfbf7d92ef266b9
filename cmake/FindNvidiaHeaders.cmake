# Finds NVIDIA's headers and NVRTC: in a CUDA toolkit, or in the wheels that ./dev unpacks.
# The simulator, the tests and NCCL need them. The rest of the runtime has runtime/cuda/abi/.
#
#   NvidiaHeaders_FOUND    cuda.h, nvrtc.h and cublas_v2.h are all there
#   Nvidia::headers        an interface target for them
#   NVIDIA_LIBRARY_DIR     the folder that holds libnvrtc and libcublas
#   CUDNN_INCLUDE_DIR      the folder of cuDNN 9's headers, or false. Nvidia::headers includes it
#   CUDNN_LIBRARY          cuDNN itself, or false
#   NVIDIA_NVCC            nvcc, which only the simulator's tests use
#   PTXAS, NVDISASM        the assembler and the disassembler, for tests; either may be false

# Only a root that has every part counts, so that no two versions of CUDA are mixed.
set(nvidia_root "")
foreach(root ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda
             "${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13")
  file(GLOB nvrtc "${root}/lib*/libnvrtc.so.1[23]")
  if(nvrtc AND EXISTS "${root}/include/cuda.h" AND EXISTS "${root}/include/nvrtc.h"
     AND EXISTS "${root}/include/cublas_v2.h")
    set(nvidia_root "${root}")
    break()
  endif()
endforeach()

find_library(NVIDIA_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 NAMES_PER_DIR
             HINTS ${nvidia_root} PATH_SUFFIXES lib64 lib)
if(NVIDIA_NVRTC)
  find_path(NVIDIA_INCLUDE_DIR nvrtc.h HINTS ${nvidia_root} PATH_SUFFIXES include)
  find_program(NVIDIA_NVCC nvcc HINTS ${nvidia_root} PATH_SUFFIXES bin)
  find_program(PTXAS ptxas HINTS ${nvidia_root} PATH_SUFFIXES bin)
  find_program(NVDISASM nvdisasm PATH_SUFFIXES bin
               HINTS ${nvidia_root} "${PROJECT_SOURCE_DIR}/.deps/nvdisasm/nvidia/cu13"
                     "${PROJECT_SOURCE_DIR}/.deps/bench/triton/backends/nvidia")
  find_file(NVIDIA_CUDA_H cuda.h PATHS "${NVIDIA_INCLUDE_DIR}" NO_DEFAULT_PATH)
  find_file(NVIDIA_CUBLAS_H cublas_v2.h PATHS "${NVIDIA_INCLUDE_DIR}" NO_DEFAULT_PATH)
endif()

# cudnn_graph.h came with cuDNN 9.
set(cudnn_roots $ENV{CUDNN_HOME} ${nvidia_root} "${PROJECT_SOURCE_DIR}/.deps/cudnn/nvidia/cudnn")
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${cudnn_roots} PATH_SUFFIXES include)
find_library(CUDNN_LIBRARY libcudnn.so.9 HINTS ${cudnn_roots} PATH_SUFFIXES lib64 lib)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NvidiaHeaders
  REQUIRED_VARS NVIDIA_INCLUDE_DIR NVIDIA_NVRTC NVIDIA_CUDA_H NVIDIA_CUBLAS_H)

if(NvidiaHeaders_FOUND AND NOT TARGET Nvidia::headers)
  get_filename_component(NVIDIA_LIBRARY_DIR "${NVIDIA_NVRTC}" DIRECTORY)
  add_library(Nvidia::headers INTERFACE IMPORTED)
  target_include_directories(Nvidia::headers INTERFACE "${NVIDIA_INCLUDE_DIR}")
  if(CUDNN_INCLUDE_DIR)
    target_include_directories(Nvidia::headers INTERFACE "${CUDNN_INCLUDE_DIR}")
  else()
    message(STATUS "cuDNN 9's headers were not found: the simulator will have no cuDNN")
  endif()
endif()
