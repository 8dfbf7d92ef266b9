# Finds NVIDIA's headers and NVRTC: in a CUDA toolkit, or in the wheels that ./dev unpacks.
# Nothing is linked: the runtime opens each library when it first needs it.
#
#   NvidiaHeaders_FOUND    cuda.h, nvrtc.h and cublas_v2.h are all there
#   Nvidia::headers        an interface target for them
#   NVIDIA_LIBRARY_DIR     the folder that holds libnvrtc and libcublas
#   NVIDIA_NVCC            nvcc, which only the simulator's tests use

set(roots ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
    "${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13" /usr/local/cuda /opt/cuda)

find_path(NVIDIA_INCLUDE_DIR nvrtc.h HINTS ${roots} PATH_SUFFIXES include)
find_library(NVIDIA_NVRTC NAMES libnvrtc.so.13 libnvrtc.so.12 HINTS ${roots}
             PATH_SUFFIXES lib64 lib)
find_program(NVIDIA_NVCC nvcc HINTS ${roots} PATH_SUFFIXES bin)
find_file(NVIDIA_CUDA_H cuda.h PATHS "${NVIDIA_INCLUDE_DIR}" NO_DEFAULT_PATH)
find_file(NVIDIA_CUBLAS_H cublas_v2.h PATHS "${NVIDIA_INCLUDE_DIR}" NO_DEFAULT_PATH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(NvidiaHeaders
  REQUIRED_VARS NVIDIA_INCLUDE_DIR NVIDIA_NVRTC NVIDIA_CUDA_H NVIDIA_CUBLAS_H)

if(NvidiaHeaders_FOUND AND NOT TARGET Nvidia::headers)
  get_filename_component(NVIDIA_LIBRARY_DIR "${NVIDIA_NVRTC}" DIRECTORY)
  add_library(Nvidia::headers INTERFACE IMPORTED)
  target_include_directories(Nvidia::headers INTERFACE "${NVIDIA_INCLUDE_DIR}")
endif()
