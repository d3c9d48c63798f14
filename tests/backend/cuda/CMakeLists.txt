add_library(cuda_test_parts OBJECT nccl_rank.cpp targets.cpp)
target_include_directories(cuda_test_parts SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_test_parts PUBLIC test_support)

add_library(cuda_suite OBJECT kernels_test.cpp)
target_link_libraries(cuda_suite PUBLIC cuda_test_parts)

if(SPARSETRAIN_NVCC)
  add_executable(gpu_test gpu_main.cpp)
  target_link_libraries(gpu_test PRIVATE
    engine_suite cuda_suite cuda_test_parts sparsetrain_cuda_objects)
  add_test(NAME gpu COMMAND gpu_test --gtest_brief=1)
  set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)

  add_executable(nccl_rank nccl_rank_main.cpp)
  target_link_libraries(nccl_rank PRIVATE cuda_test_parts sparsetrain_cuda_objects)

  add_test(NAME disassembly WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND
    ${SPARSETRAIN_PYTHON} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_disassembly.py)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  set_property(TEST disassembly PROPERTY ENVIRONMENT
    CUDA_MODULE=$<TARGET_FILE:sparsetrain_cuda> "CUDA_ARCHITECTURES=${architectures}")
endif()

if(SPARSETRAIN_CUDA_DOUBLE)
  set(pretend ${PROJECT_BINARY_DIR}/pretend)
  add_library(cuda_on_double SHARED ${cuda_sources} pretend_driver.cpp)
  sparsetrain_compile_for_double(cuda_on_double)
  target_compile_options(cuda_on_double PRIVATE -O1)
  target_link_libraries(cuda_on_double PRIVATE sparsetrain_internals sparsetrain_stamp ${CMAKE_DL_LIBS})
  set_target_properties(cuda_on_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${pretend})
  foreach(alias libcuda.so.1 libsparsetrain_cuda.so)
    add_custom_command(TARGET cuda_on_double POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda_on_double.so ${pretend}/${alias})
  endforeach()
  set(command_environment SPARSETRAIN_PRETEND=${pretend} PARENT_SCOPE)

  add_executable(on_double_test on_double_test.cpp)
  target_link_libraries(on_double_test PRIVATE
    engine_suite cuda_suite cuda_test_parts cuda_on_double)
  add_test(NAME cuda_on_double COMMAND on_double_test --gtest_brief=1)
endif()
