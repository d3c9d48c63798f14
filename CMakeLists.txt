cmake_minimum_required(VERSION 3.22)
project(sparsetrain VERSION 0.1.0 LANGUAGES C CXX)

# A subproject gives the libraries alone, unless it is asked for more.
include(CMakeDependentOption)
option(SPARSETRAIN_TRAINING "Build more than sparsetrain::predict" ON)
macro(sparsetrain_part name help needs)
  cmake_dependent_option(${name} ${help} ${PROJECT_IS_TOP_LEVEL} ${needs} OFF)
endmacro()
sparsetrain_part(SPARSETRAIN_COMMAND "Build the command" SPARSETRAIN_TRAINING)
sparsetrain_part(SPARSETRAIN_CUDA "Build the CUDA module, if the toolkit is installed" SPARSETRAIN_TRAINING)
sparsetrain_part(SPARSETRAIN_MPI "Build the MPI module, if MPI is installed" SPARSETRAIN_TRAINING)
sparsetrain_part(SPARSETRAIN_PARQUET "Build the Parquet module, if Arrow or pyarrow is installed" SPARSETRAIN_TRAINING)
sparsetrain_part(SPARSETRAIN_PYTHON_MODULE "Build the Python package, if pybind11 is installed" SPARSETRAIN_COMMAND)
sparsetrain_part(SPARSETRAIN_TESTS "Build the tests" SPARSETRAIN_COMMAND)
sparsetrain_part(SPARSETRAIN_BENCHMARKS "Build the benchmarks" SPARSETRAIN_COMMAND)
option(SPARSETRAIN_INSTALL "Make rules for installing and packaging" ${PROJECT_IS_TOP_LEVEL})
option(SPARSETRAIN_CUDA_DOUBLE "Run the CUDA back end's tests on the host test double" ON)
option(SPARSETRAIN_PRESENT_GPUS "Build the CUDA module only for the GPUs of this machine" OFF)
option(SPARSETRAIN_WERROR "Treat compiler warnings as errors" OFF)
set(SPARSETRAIN_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
set(SPARSETRAIN_PYTHON ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH
    "A Python with the packages of requirements.txt")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# A parent project that names no build type would get kernels many times as slow.
separate_arguments(release_options UNIX_COMMAND "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options("$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:C,CXX>>:${release_options}>")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(SPARSETRAIN_SANITIZE)
  add_compile_options(-fsanitize=${SPARSETRAIN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SPARSETRAIN_SANITIZE})
  # This check slows every build and start, and the code makes no downcasts.
  add_compile_options(-fno-sanitize=vptr)
  # Eigen checks its own bounds, and under a sanitizer is very slow to build or to run. Left to
  # itself, it would allocate differently with one and without.
  set(eigen_options "-O1 -fno-sanitize=all")
  add_compile_definitions(EIGEN_MALLOC_ALREADY_ALIGNED=0)
endif()

include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/libraries.cmake)

# These come after the dependencies, so that those which are built here keep their own.
# Products fuse only where a kernel says so: otherwise equal sums could round differently.
set(cxx_options -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                -ffp-contract=off -fno-math-errno)
if(SPARSETRAIN_WERROR)
  list(APPEND cxx_options -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

add_subdirectory(kernels EXCLUDE_FROM_ALL)
add_subdirectory(src)
if(SPARSETRAIN_COMMAND)
  add_subdirectory(tools)
endif()
if(SPARSETRAIN_PYTHON_MODULE)
  add_subdirectory(python)
endif()
if(SPARSETRAIN_INSTALL)
  include(cmake/install.cmake)
endif()
if(SPARSETRAIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SPARSETRAIN_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
