# What is installed, and the packages that CPack makes of it. The modules are components of their
# own, so that nothing else depends on CUDA, MPI or Arrow.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sparsetrain)

# Each static library is exported apart, so that only its users need what it links.
set(static_names "")
foreach(library IN ITEMS sparsetrain_predict sparsetrain)
  if(TARGET ${library})
    get_target_property(name ${library} EXPORT_NAME)
    get_target_property(${name}_links ${library} LINK_LIBRARIES)
    list(APPEND static_names ${name})
    install(TARGETS ${library} EXPORT ${name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(TARGETS ${library}_shared EXPORT shared INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  endif()
endforeach()
foreach(name IN LISTS static_names ITEMS shared)
  install(EXPORT ${name} NAMESPACE sparsetrain:: DESTINATION ${package_folder})
endforeach()

set(config ${PROJECT_BINARY_DIR}/package/sparsetrain-config)
configure_file(cmake/sparsetrain-config.cmake.in ${config}.cmake @ONLY)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${config}.cmake ${config}-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/sparsetrain TYPE INCLUDE)
install(FILES LICENSE README.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sparsetrain)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/sparsetrain)

sparsetrain_install_modules(${CMAKE_INSTALL_LIBDIR})

# dlopen finds the modules by the run path of whatever calls it.
if(TARGET sparsetrain_shared)
  set_property(TARGET sparsetrain_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()
if(TARGET sparsetrain_command)
  file(RELATIVE_PATH to_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET sparsetrain_command APPEND PROPERTY INSTALL_RPATH $ORIGIN $ORIGIN/${to_modules})
  install(TARGETS sparsetrain_command)
endif()
# CMake would pad a run path that it must rewrite with empty entries, and for those the loader
# searches the working folder.
foreach(part IN ITEMS shared predict_shared command cuda mpi parquet)
  if(TARGET sparsetrain_${part})
    set_target_properties(sparsetrain_${part} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME sparsetrain-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The sparsetrain maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains and serves multi-layer perceptrons on sparse input")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME sparsetrain)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "sparsetrain-cuda, sparsetrain-mpi, sparsetrain-parquet")
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The command, the C++ and C libraries, and their headers.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "sparsetrain (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_MPI_DESCRIPTION "The module for training on many hosts.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "sparsetrain (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The module for GPUs. It needs cuBLAS, cuSPARSE and NCCL.")
set(CPACK_DEBIAN_PARQUET_PACKAGE_DEPENDS "sparsetrain (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_PARQUET_DESCRIPTION "The module for Parquet. It holds Arrow, unless it was built with an installed one.")
# CUDA's and Arrow's libraries often come from somewhere other than dpkg.
set(CPACK_DEBIAN_PARQUET_PACKAGE_SHLIBDEPS OFF)
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)
include(CPack)

# CPack's own target, package, builds the tests too.
add_custom_target(sparsetrain_packages COMMAND ${CMAKE_CPACK_COMMAND}
                  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} USES_TERMINAL)
foreach(part IN ITEMS "" _shared _predict _predict_shared _command _cuda _mpi _parquet)
  if(TARGET sparsetrain${part})
    add_dependencies(sparsetrain_packages sparsetrain${part})
  endif()
endforeach()
