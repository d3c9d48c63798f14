# Lays the package out in <build>/python, ready to import, and installs it when pip is building.

if(SKBUILD)
  set(need REQUIRED)
else()
  set(need QUIET)
  if(EXISTS ${SPARSETRAIN_PYTHON})
    set(Python_EXECUTABLE ${SPARSETRAIN_PYTHON})
  endif()
endif()
find_package(Python 3.10 ${need} COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(pybind11 2.10 CONFIG ${need})
endif()
if(NOT pybind11_FOUND)
  sparsetrain_go_without("the Python package" "pybind11 or Python's headers were not found")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/sparsetrain)
Python_add_library(sparsetrain_python MODULE WITH_SOABI binding.cpp recommender.cpp)
target_link_libraries(sparsetrain_python PRIVATE sparsetrain pybind11::headers)
target_compile_definitions(sparsetrain_python PRIVATE SPARSETRAIN_VERSION="${PROJECT_VERSION}")
target_link_options(sparsetrain_python PRIVATE LINKER:--exclude-libs,ALL)
# Nothing here is hot, and pybind11 is slow to optimise.
target_compile_options(sparsetrain_python PRIVATE -O0)
set_target_properties(sparsetrain_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} CXX_VISIBILITY_PRESET hidden
  BUILD_RPATH ${PROJECT_BINARY_DIR})  # where the CUDA module is looked for

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS sparsetrain/*.py sparsetrain/*.pyi sparsetrain/py.typed)
foreach(file IN LISTS files ITEMS ${PROJECT_BINARY_DIR}/sparsetrain)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  set_target_properties(sparsetrain_python sparsetrain_command PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS sparsetrain_python sparsetrain_command DESTINATION sparsetrain COMPONENT python)
  sparsetrain_install_modules(sparsetrain COMPONENT python)
  if(TARGET sparsetrain_cuda)
    # Where the extra "cuda" puts NVIDIA's libraries.
    set_property(TARGET sparsetrain_cuda PROPERTY INSTALL_RPATH
      $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/nccl/lib)
  endif()
endif()
