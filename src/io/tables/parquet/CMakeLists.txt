# Arrow is the installed package or else that in the pyarrow wheel, since Debian 12 has none.

find_package(Parquet 21 CONFIG QUIET)
if(Parquet_FOUND)
  set(arrow_links Parquet::parquet_shared)
else()
  execute_process(
    COMMAND ${SPARSETRAIN_PYTHON} -c "import pyarrow; print(pyarrow.__path__[0], end='')"
    OUTPUT_VARIABLE pyarrow ERROR_QUIET)
  if(pyarrow)
    file(GLOB arrow_libraries CONFIGURE_DEPENDS ${pyarrow}/libparquet.so.* ${pyarrow}/libarrow.so.*)
    file(GLOB_RECURSE arrow_licences ${pyarrow}-*.dist-info/*LICENSE.txt ${pyarrow}-*.dist-info/*NOTICE.txt)
  endif()
  if(NOT arrow_libraries)
    sparsetrain_go_without(Parquet "neither Arrow 21 nor pyarrow was found")
    return()
  endif()
endif()

add_library(sparsetrain_parquet MODULE module.cpp)
target_include_directories(sparsetrain_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(sparsetrain_parquet PRIVATE sparsetrain_stamp ${arrow_links})
target_compile_options(sparsetrain_parquet PRIVATE -O1)
set_target_properties(sparsetrain_parquet PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)

# pyarrow's libraries go wherever the module goes, so that it outlives that Python.
if(arrow_libraries)
  set(arrow_folder ${PROJECT_BINARY_DIR}/sparsetrain-arrow)
  file(COPY ${arrow_libraries} DESTINATION ${arrow_folder})
  list(TRANSFORM arrow_libraries REPLACE ".*/" "${arrow_folder}/")
  target_include_directories(sparsetrain_parquet SYSTEM PRIVATE ${pyarrow}/include)
  target_link_libraries(sparsetrain_parquet PRIVATE ${arrow_libraries})
  set_target_properties(sparsetrain_parquet PROPERTIES
    INSTALL_RPATH $ORIGIN/sparsetrain-arrow ARROW_FILES "${arrow_libraries};${arrow_licences}")
endif()
