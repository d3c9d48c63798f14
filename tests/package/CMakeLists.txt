add_test(NAME package COMMAND ${SPARSETRAIN_PYTHON} -m pytest -q tests/package
         --numprocesses auto --maxprocesses 4 --dist loadfile
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_property(TEST package PROPERTY ENVIRONMENT
  SPARSETRAIN=$<TARGET_FILE:sparsetrain_command> PYTHONPATH=${PROJECT_BINARY_DIR}/python)

# The test builds the example against the installed package. This target is for editors and the linter.
file(GLOB example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*/*.cpp)
add_library(example_objects OBJECT EXCLUDE_FROM_ALL ${example_sources})
set_target_properties(example_objects PROPERTIES UNITY_BUILD OFF)
target_link_libraries(example_objects PRIVATE sparsetrain_predict nlohmann_json::nlohmann_json)
