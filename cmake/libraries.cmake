# Makes a static library, <target>, and a shared one, <target>_shared, from the same OBJECTS.
# sparsetrain::<name> is the one that BUILD_SHARED_LIBS asks for, and once installed the shared one.
# Of the libraries in LINK, those that were fetched are folded in, since they are not installed.
function(sparsetrain_add_libraries target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "OBJECTS;LINK")
  set(links "")
  foreach(library IN LISTS arg_LINK)
    if(DEFINED ${library}_BUILT)
      list(APPEND arg_OBJECTS ${${library}_BUILT})
    else()
      list(APPEND links ${library})
    endif()
  endforeach()
  list(TRANSFORM arg_OBJECTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>")

  add_library(${target} STATIC ${arg_OBJECTS})
  add_library(${target}_shared SHARED ${arg_OBJECTS})
  foreach(library IN ITEMS ${target} ${target}_shared)
    set_target_properties(${library} PROPERTIES
      OUTPUT_NAME ${target} LINKER_LANGUAGE CXX EXCLUDE_FROM_ALL $<NOT:$<BOOL:${SPARSETRAIN_INSTALL}>>)
    target_compile_features(${library} INTERFACE cxx_std_20)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${links})
  endforeach()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name}_static)

  # A minor release may add members to structs, so it has its own SONAME.
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target}_shared PROPERTIES
    EXPORT_NAME ${name} LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_RPATH $ORIGIN)  # beside the modules
  target_link_options(${target}_shared PRIVATE LINKER:--version-script=${exports})
  if(PROJECT_IS_TOP_LEVEL AND NOT SPARSETRAIN_SANITIZE)
    target_link_options(${target}_shared PRIVATE LINKER:--no-undefined)
  endif()

  add_library(sparsetrain::${name}_static ALIAS ${target})
  if(BUILD_SHARED_LIBS)
    add_library(sparsetrain::${name} ALIAS ${target}_shared)
  else()
    add_library(sparsetrain::${name} ALIAS ${target})
  endif()
endfunction()

# Installs the modules that were built. Without COMPONENT, each is a component of its own name.
function(sparsetrain_install_modules folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" COMPONENT "")
  foreach(module IN ITEMS cuda mpi parquet)
    if(NOT TARGET sparsetrain_${module})
      continue()
    endif()
    set(component ${module})
    if(arg_COMPONENT)
      set(component ${arg_COMPONENT})
    endif()
    install(TARGETS sparsetrain_${module} LIBRARY DESTINATION ${folder} COMPONENT ${component})
    get_target_property(arrow_files sparsetrain_${module} ARROW_FILES)
    if(arrow_files)
      install(FILES ${arrow_files} DESTINATION ${folder}/sparsetrain-arrow COMPONENT ${component})
    endif()
  endforeach()
endfunction()
