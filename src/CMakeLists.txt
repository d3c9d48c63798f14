# The library's own headers, which the tests and benchmarks see too and the command does not.
add_library(sparsetrain_internals INTERFACE)
target_include_directories(sparsetrain_internals INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sparsetrain_internals INTERFACE fmt::fmt Threads::Threads)
target_compile_definitions(sparsetrain_internals INTERFACE SPARSETRAIN_VERSION="${PROJECT_VERSION}")

file(GLOB predict_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  base/*.cpp model/*.cpp serve/*.cpp encoding/*.cpp)
set(predict_links fmt::fmt hwy::hwy Threads::Threads)
set(header_libraries sparsetrain_internals nlohmann_json::nlohmann_json PkgConfig::xxhash)
add_library(sparsetrain_predict_objects OBJECT EXCLUDE_FROM_ALL ${predict_sources})
target_link_libraries(sparsetrain_predict_objects PRIVATE ${header_libraries} ${predict_links} hnswlib::hnswlib)
# hnswlib's macros must not reach other sources.
set_source_files_properties(serve/item_index.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(SPARSETRAIN_SANITIZE)
  # Its prefetches read a link past a list's end, which a sanitizer would report.
  set_property(SOURCE serve/item_index.cpp PROPERTY COMPILE_DEFINITIONS NO_MANUAL_VECTORIZATION)
endif()
set(predict_objects sparsetrain_predict_objects sparsetrain_serve_kernels)
sparsetrain_add_libraries(sparsetrain_predict predict OBJECTS ${predict_objects} LINK ${predict_links})

if(NOT SPARSETRAIN_TRAINING)
  return()
endif()

# Only these two sources know the commit, so that a new one compiles nothing else.
set(commit_header ${PROJECT_BINARY_DIR}/generated/sparsetrain_commit.h)
set(write_commit ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DHEADER=${commit_header}
  -P ${PROJECT_SOURCE_DIR}/cmake/commit.cmake)
execute_process(COMMAND ${write_commit})
add_custom_target(sparsetrain_commit COMMAND ${write_commit} BYPRODUCTS ${commit_header})
foreach(part IN ITEMS modules stamp)
  add_library(sparsetrain_${part} OBJECT EXCLUDE_FROM_ALL modules/${part}.cpp)
  target_include_directories(sparsetrain_${part} PRIVATE ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(sparsetrain_${part} PRIVATE sparsetrain_internals)
  add_dependencies(sparsetrain_${part} sparsetrain_commit)
endforeach()

file(GLOB training_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  api/*.cpp backend/cpu/*.cpp dataset/*.cpp distributed/*.cpp engine/*.cpp explain/*.cpp fit/*.cpp
  hardware/*.cpp io/*.cpp io/bytes/*.cpp io/formats/*.cpp io/tables/*.cpp metrics/*.cpp options/*.cpp
  reference/*.cpp report/*.cpp retrieval/*.cpp sparse/*.cpp)
add_library(sparsetrain_training_objects OBJECT EXCLUDE_FROM_ALL ${training_sources})
target_link_libraries(sparsetrain_training_objects PRIVATE
  ${header_libraries} ${predict_links} sparsetrain_codecs Eigen3::Eigen PkgConfig::libzip)
target_compile_definitions(sparsetrain_training_objects PRIVATE
  SPARSETRAIN_BUILT_WITH_CUDA=$<BOOL:${CUDAToolkit_FOUND}>)
if(SPARSETRAIN_SANITIZE)
  set_source_files_properties(reference/reference.cpp reference/rounding.cpp
    PROPERTIES COMPILE_FLAGS ${eigen_options})
endif()

# It holds the predictor too, so that either library is enough by itself.
sparsetrain_add_libraries(sparsetrain sparsetrain
  OBJECTS ${predict_objects} sparsetrain_training_objects sparsetrain_modules sparsetrain_cpu_kernels
  LINK ${predict_links} ${codec_links} PkgConfig::libzip ${CMAKE_DL_LIBS})

if(SPARSETRAIN_NVCC)
  add_subdirectory(backend/cuda)
endif()
# Arrow and MPI are not built for the sanitizers.
if(SPARSETRAIN_PARQUET AND NOT SPARSETRAIN_SANITIZE)
  add_subdirectory(io/tables/parquet)
endif()
if(SPARSETRAIN_MPI AND NOT SPARSETRAIN_SANITIZE)
  add_subdirectory(distributed/mpi)
endif()
