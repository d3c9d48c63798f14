set(fuzz_sources binary_targets.cpp model_targets.cpp targets.cpp text_targets.cpp)
set(fuzz_libraries sparsetrain_internals nlohmann_json::nlohmann_json)

# Every build runs the targets briefly, and lints them.
add_library(fuzz_targets OBJECT ${fuzz_sources} libfuzzer_entry.cpp mutation_test.cpp)
target_link_libraries(fuzz_targets PRIVATE ${fuzz_libraries} test_support)
target_link_libraries(library_test PRIVATE fuzz_targets)

if(SPARSETRAIN_SANITIZE MATCHES "fuzzer")
  # The readers and the predictor alone, since training's kernels take minutes to instrument. The
  # linker drops the functions that call the rest.
  get_target_property(predict_sources sparsetrain_predict_objects SOURCES)
  get_target_property(training_sources sparsetrain_training_objects SOURCES)
  set(readers ${predict_sources} ${training_sources})
  list(FILTER readers INCLUDE REGEX 
       "^(base|dataset|encoding|io|model|options|serve|sparse)/|^fit/(checkpoint|retraining|score_tables)|^engine/(step_history|train_config)")
  list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(fuzzer ${readers} ${fuzz_sources} libfuzzer_entry.cpp)
  target_compile_options(fuzzer PRIVATE -ffunction-sections -fdata-sections)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -Wl,--gc-sections,-z,start-stop-gc)
  target_link_libraries(fuzzer PRIVATE
    ${fuzz_libraries} sparsetrain_serve_kernels sparsetrain_codecs PkgConfig::libzip PkgConfig::xxhash)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
