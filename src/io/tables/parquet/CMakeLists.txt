# Arrow is the installed package or else that in the pyarrow wheel, since Debian 12 has none.

if(NOT SPARSETRAIN_SANITIZE)
  find_package(Parquet 21 CONFIG QUIET)
  if(Parquet_FOUND)
    set(arrow_links Parquet::parquet_shared)
  else()
    execute_process(
      COMMAND ${SPARSETRAIN_PYTHON} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
      OUTPUT_VARIABLE wheel ERROR_QUIET)
    if(wheel)
      file(GLOB arrow_links CONFIGURE_DEPENDS ${wheel}/libparquet.so.* ${wheel}/libarrow.so.*)
      set(arrow_headers ${wheel}/include)
    endif()
  endif()
endif()
if(NOT arrow_links)
  message(STATUS "Building without Parquet")
  return()
endif()

add_library(sparsetrain_parquet MODULE module.cpp)
target_include_directories(sparsetrain_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sparsetrain_parquet SYSTEM PRIVATE ${arrow_headers})
target_link_libraries(sparsetrain_parquet PRIVATE sparsetrain_stamp ${arrow_links})
target_compile_options(sparsetrain_parquet PRIVATE -O1)
set_target_properties(sparsetrain_parquet PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
if(wheel)
  set_property(TARGET sparsetrain_parquet APPEND PROPERTY INSTALL_RPATH ${wheel})
endif()
