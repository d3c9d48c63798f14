file(GLOB command_sources CONFIGURE_DEPENDS *.cpp)
add_executable(sparsetrain_command ${command_sources})
set_target_properties(sparsetrain_command PROPERTIES
  OUTPUT_NAME sparsetrain RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  BUILD_RPATH $ORIGIN)  # where the modules are looked for
target_include_directories(sparsetrain_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sparsetrain_command PRIVATE
  sparsetrain CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# Nothing here is hot, and its libraries are slow to optimise.
target_compile_options(sparsetrain_command PRIVATE $<$<CONFIG:Release>:-O1>)
foreach(module IN ITEMS sparsetrain_cuda sparsetrain_mpi sparsetrain_parquet)
  if(TARGET ${module})
    add_dependencies(sparsetrain_command ${module})
  endif()
endforeach()
