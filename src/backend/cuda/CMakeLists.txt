add_library(sparsetrain_cuda_objects OBJECT ${cuda_sources})
set_target_properties(sparsetrain_cuda_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden CUDA_STANDARD 20)
target_link_libraries(sparsetrain_cuda_objects PUBLIC
  sparsetrain_internals CUDA::cudart_static CUDA::cublas CUDA::cusparse ${CMAKE_DL_LIBS})
if(NCCL_FOUND)
  target_include_directories(sparsetrain_cuda_objects SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(sparsetrain_cuda_objects PUBLIC ${NCCL_LIBRARY})
endif()

set(nvcc_options --expt-relaxed-constexpr -lineinfo)
if(SPARSETRAIN_WERROR)
  list(APPEND nvcc_options --Werror=all-warnings)
  set_source_files_properties(${cuda_kernel_sources} PROPERTIES COMPILE_OPTIONS
    -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()
target_compile_options(sparsetrain_cuda_objects PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

add_library(sparsetrain_cuda MODULE)
target_link_libraries(sparsetrain_cuda PRIVATE sparsetrain_cuda_objects sparsetrain_stamp)
target_link_options(sparsetrain_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(sparsetrain_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
