# Finds the CUDA toolkit and NCCL, both optional, and lists the back end's sources, which are built
# twice: by nvcc for the module, and by the host compiler for the test double.

# A parent project may have found its own.
set(CUDAToolkit_FOUND OFF)
set(NCCL_FOUND OFF)
if(NOT SPARSETRAIN_CUDA)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  sparsetrain_go_without(CUDA "no toolkit from 12 on was found")
  return()
endif()

# NCCL's Python wheel has no libnccl.so link.
set(nccl_hints ${NCCL_ROOT} ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_DIR})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_hints} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${nccl_hints} PATH_SUFFIXES lib)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(NCCL_FOUND ON)
  set(nccl_source nccl_collective.cpp)
else()
  sparsetrain_go_without("several GPUs" "NCCL was not found (set NCCL_ROOT)")
  set(nccl_source nccl_missing.cpp)
endif()

set(cuda_kernel_sources
  batch.cu dense.cu loss.cu norm.cu optimizer.cu sampled.cu scores.cu table.cu tied.cu)
set(cuda_backend_sources
  batch_feed.cpp blas.cpp copy_collective.cpp cuda_backend.cpp layer_stack.cpp module.cpp
  ${nccl_source} queue.cpp resident_data.cpp resources.cpp row_scorer.cpp sparse_product.cpp
  staged_rows.cpp table_passes.cpp tied_head.cpp wide_head.cpp)
list(TRANSFORM cuda_kernel_sources PREPEND ${PROJECT_SOURCE_DIR}/kernels/cuda/)
list(TRANSFORM cuda_backend_sources PREPEND ${PROJECT_SOURCE_DIR}/src/backend/cuda/)
set(cuda_sources ${cuda_kernel_sources} ${cuda_backend_sources}
                 ${PROJECT_SOURCE_DIR}/kernels/cuda/library_calls.cu)

# The host's sanitizers cannot follow code into a driver.
if(SPARSETRAIN_SANITIZE)
  return()
endif()

# CMake's own "native" fails where there is no GPU.
if(SPARSETRAIN_PRESENT_GPUS AND NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE present RESULT_VARIABLE status ERROR_QUIET TIMEOUT 30)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  list(FILTER present EXCLUDE REGEX "^([1-6]\\..|7\\.[0-4])$")
  if(NOT status EQUAL 0 OR NOT present)
    sparsetrain_go_without("the CUDA module" "no GPU from Turing on is present")
    return()
  endif()
  list(REMOVE_DUPLICATES present)
  list(TRANSFORM present REPLACE "\\.(.)" "\\1-real" OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
endif()

# Turing, Ampere (whose code Ada runs), Hopper and both Blackwells. From Hopper's PTX the driver
# compiles for any other later GPU.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
enable_language(CUDA)
set(SPARSETRAIN_NVCC ON)

# CMake learnt this flag in 3.25.2.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
