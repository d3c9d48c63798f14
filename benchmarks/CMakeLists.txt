add_executable(load_benchmark EXCLUDE_FROM_ALL loading/load_benchmark.cpp)
target_link_libraries(load_benchmark PRIVATE sparsetrain fmt::fmt)
add_executable(epoch_gap EXCLUDE_FROM_ALL loading/epoch_gap.cpp)
target_link_libraries(epoch_gap PRIVATE sparsetrain fmt::fmt)
add_executable(serving_benchmark EXCLUDE_FROM_ALL serving/serving_benchmark.cpp)
target_link_libraries(serving_benchmark PRIVATE sparsetrain sparsetrain_internals)
add_executable(host_work EXCLUDE_FROM_ALL scaling/host_work.cpp)
target_link_libraries(host_work PRIVATE sparsetrain sparsetrain_internals nlohmann_json::nlohmann_json)
set_target_properties(epoch_gap host_work load_benchmark serving_benchmark PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_package(benchmark 1.6 CONFIG QUIET)
find_path(BLIS_INCLUDE_DIR blis.h PATH_SUFFIXES blis-serial blis)
find_library(BLIS_LIBRARY blis PATH_SUFFIXES blis-serial)
if(NOT TARGET benchmark::benchmark OR NOT BLIS_INCLUDE_DIR OR NOT BLIS_LIBRARY)
  message(STATUS "No Google Benchmark or no BLIS: the kernel benchmarks are left out")
  return()
endif()

add_library(benchmark_workloads OBJECT EXCLUDE_FROM_ALL common/step_work.cpp common/workload_files.cpp)
target_link_libraries(benchmark_workloads PUBLIC
  sparsetrain sparsetrain_internals nlohmann_json::nlohmann_json)

add_executable(count_exchanges EXCLUDE_FROM_ALL scaling/count_exchanges.cpp)
target_link_libraries(count_exchanges PRIVATE benchmark_workloads)

add_executable(kernel_benchmark EXCLUDE_FROM_ALL
  kernels/cases.cpp kernels/dense_cases.cpp kernels/kernel_benchmark.cpp kernels/library_products.cpp kernels/operands.cpp kernels/peak_cases.cpp
  kernels/step_cases.cpp kernels/table_cases.cpp kernels/vector_cases.cpp)
target_link_libraries(kernel_benchmark PRIVATE
  benchmark_workloads benchmark::benchmark Eigen3::Eigen ${BLIS_LIBRARY})
target_include_directories(kernel_benchmark SYSTEM PRIVATE ${BLIS_INCLUDE_DIR})
# GCC 12 wrongly finds uninitialised values in its own AVX-512 headers.
set_source_files_properties(kernels/library_products.cpp kernels/peak_cases.cpp PROPERTIES COMPILE_OPTIONS
  "-march=native;-ffp-contract=fast;-Wno-uninitialized;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

set_target_properties(count_exchanges kernel_benchmark PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
