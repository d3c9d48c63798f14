# Optimising the tests' own code costs more time than it saves.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_library(test_support STATIC
  support/float64_run.cpp support/float64_tied.cpp support/job.cpp support/problem.cpp)
target_link_libraries(test_support PUBLIC
  sparsetrain sparsetrain_internals Eigen3::Eigen GTest::gmock GTest::gtest_main)
if(SPARSETRAIN_SANITIZE)
  set_source_files_properties(support/float64_run.cpp support/float64_tied.cpp
    PROPERTIES COMPILE_FLAGS ${eigen_options})
endif()

set(engine_tests engine/engine_test.cpp engine/scoring_test.cpp engine/variants_test.cpp)
add_library(engine_suite OBJECT ${engine_tests})
target_link_libraries(engine_suite PUBLIC test_support)

file(GLOB library_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  api/*.cpp backend/*.cpp base/*.cpp dataset/*.cpp engine/*.cpp io/*.cpp model/*.cpp reference/*.cpp
  serve/*.cpp serve/*.c sparse/*.cpp)
set(allocation_tests ${library_tests})
list(FILTER allocation_tests INCLUDE REGEX allocation_test)
list(REMOVE_ITEM library_tests ${allocation_tests} ${engine_tests})

add_executable(library_test ${library_tests})
target_link_libraries(library_test PRIVATE engine_suite hwy::hwy)
target_compile_definitions(library_test PRIVATE SPARSETRAIN_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_subdirectory(fuzz)
add_test(NAME library COMMAND library_test --gtest_brief=1)

# The sanitizers have their own operator new, and must be the first to be loaded.
if(NOT SPARSETRAIN_SANITIZE)
  add_executable(allocation_test ${allocation_tests})
  target_link_libraries(allocation_test PRIVATE test_support)
  add_test(NAME allocation COMMAND allocation_test --gtest_brief=1)
  add_library(test_faults MODULE support/faults.cpp)
  set_target_properties(test_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

if(NCCL_FOUND AND SPARSETRAIN_CUDA_DOUBLE)
  add_subdirectory(cuda_double)
endif()
if(NCCL_FOUND)
  add_subdirectory(backend/cuda)
endif()

if(SPARSETRAIN_SANITIZE)
  set(selection -m "not unsanitized")
  # A sanitizer calls dlopen for the program, without its run path.
  list(APPEND command_environment LD_LIBRARY_PATH=${PROJECT_BINARY_DIR})
endif()
add_test(NAME command COMMAND ${SPARSETRAIN_PYTHON} -m pytest -q ${selection}
         --numprocesses auto --maxprocesses 8 --dist loadfile
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST command PROPERTY ENVIRONMENT ${command_environment}
  SPARSETRAIN=$<TARGET_FILE:sparsetrain_command> PYTHONPATH=${PROJECT_BINARY_DIR}/python)

if(SPARSETRAIN_INSTALL)
  add_subdirectory(package)
endif()
