set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  sparsetrain_go_without(MPI "no MPI 3 was found")
  return()
endif()

add_library(sparsetrain_mpi MODULE mpi_transport.cpp watchdog.cpp)
target_link_libraries(sparsetrain_mpi PRIVATE sparsetrain_internals sparsetrain_stamp MPI::MPI_CXX)
target_link_options(sparsetrain_mpi PRIVATE LINKER:--no-undefined)
set_target_properties(sparsetrain_mpi PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
