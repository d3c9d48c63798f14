# Each library is a parent project's target or the installed package where there is one, and is
# otherwise fetched at a release tag.

include(FetchContent)
find_package(Threads REQUIRED)

# FIND takes the arguments of find_package, and PKG_CONFIG a module. SET takes options for the
# library's own build, as NAME=VALUE. With INCLUDE, only headers are used. BUILT is the target that
# compiles a fetched library, and is kept in the variable <target>_BUILT.
function(sparsetrain_require name repository tag target)
  cmake_parse_arguments(PARSE_ARGV 4 arg "" "INCLUDE;BUILT;PKG_CONFIG" "FIND;SET")
  if(arg_FIND AND NOT TARGET ${target})
    find_package(${arg_FIND} QUIET)
  elseif(arg_PKG_CONFIG AND PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${arg_PKG_CONFIG})
  endif()
  if(TARGET ${target})
    return()
  endif()

  message(STATUS "${name} is not installed: fetching ${tag}")
  set(CMAKE_UNITY_BUILD OFF)  # Their sources reuse names.
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(setting IN LISTS arg_SET ITEMS BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF)
    string(REPLACE "=" ";" setting "${setting}")
    set(${setting})
  endforeach()
  # FetchContent is kept from adding it, which would bring its install rules and spare targets.
  FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON
                       SOURCE_SUBDIR no-such-folder)
  FetchContent_MakeAvailable(${name})
  if(NOT arg_INCLUDE AND NOT TARGET ${target} AND NOT TARGET "${arg_BUILT}")
    add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
  endif()
  if(NOT TARGET ${target})
    add_library(${target} INTERFACE IMPORTED)
    target_link_libraries(${target} INTERFACE ${arg_BUILT})
    target_include_directories(${target} INTERFACE ${${name}_SOURCE_DIR}/${arg_INCLUDE})
  endif()
  set(${target}_BUILT ${arg_BUILT} PARENT_SCOPE)
endfunction()

find_package(PkgConfig QUIET)

sparsetrain_require(highway https://github.com/google/highway.git 1.2.0 hwy::hwy
  FIND hwy 1.0.3 CONFIG BUILT hwy
  SET HWY_ENABLE_TESTS=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_INSTALL=OFF)
sparsetrain_require(fmt https://github.com/fmtlib/fmt.git 10.1.1 fmt::fmt
  FIND fmt 9 CONFIG BUILT fmt SET FMT_INSTALL=OFF)
sparsetrain_require(json https://github.com/nlohmann/json.git v3.11.3 nlohmann_json::nlohmann_json
  FIND nlohmann_json 3.10 CONFIG INCLUDE include)
sparsetrain_require(xxhash https://github.com/Cyan4973/xxHash.git v0.8.2 PkgConfig::xxhash
  PKG_CONFIG libxxhash>=0.8 INCLUDE .)

# Debian's package of its headers has no files for CMake or pkg-config.
find_path(HNSWLIB_INCLUDE_DIR hnswlib/hnswlib.h)
if(HNSWLIB_INCLUDE_DIR AND NOT TARGET hnswlib::hnswlib)
  add_library(hnswlib::hnswlib INTERFACE IMPORTED)
  target_include_directories(hnswlib::hnswlib INTERFACE ${HNSWLIB_INCLUDE_DIR})
endif()
sparsetrain_require(hnswlib https://github.com/nmslib/hnswlib.git v0.8.0 hnswlib::hnswlib INCLUDE .)

if(SPARSETRAIN_TRAINING)
  sparsetrain_require(eigen https://gitlab.com/libeigen/eigen.git 3.4.0 Eigen3::Eigen
    FIND Eigen3 3.4 CONFIG INCLUDE .)

  # Debian's CMake package for libzip fails unless its programs are installed too.
  find_package(ZLIB REQUIRED)
  sparsetrain_require(libzip https://github.com/nih-at/libzip.git v1.11.3 PkgConfig::libzip
    PKG_CONFIG libzip>=1.7 BUILT zip
    SET BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_OSSFUZZ=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF
        LIBZIP_DO_INSTALL=OFF ENABLE_OPENSSL=OFF ENABLE_GNUTLS=OFF ENABLE_MBEDTLS=OFF
        ENABLE_BZIP2=OFF ENABLE_LZMA=OFF ENABLE_ZSTD=OFF)

  sparsetrain_require(bzip2 https://sourceware.org/git/bzip2.git bzip2-1.0.8 BZip2::BZip2
    FIND BZip2 INCLUDE . BUILT sparsetrain_bzip2)
  if(DEFINED BZip2::BZip2_BUILT)
    # Its releases come with no CMake files.
    FetchContent_GetProperties(bzip2 SOURCE_DIR bzip2_folder)
    set(bzip2_sources blocksort bzlib compress crctable decompress huffman randtable)
    list(TRANSFORM bzip2_sources REPLACE ".+" "${bzip2_folder}/\\0.c")
    add_library(sparsetrain_bzip2 STATIC ${bzip2_sources})
    set_target_properties(sparsetrain_bzip2 PROPERTIES UNITY_BUILD OFF)
  endif()

  # What src/io/bytes/codec.cpp needs. Without liblzma or libzstd, a file of theirs is refused by
  # name. ISA-L inflates several times as fast as zlib, but sanitizers cannot see into its assembly.
  set(codec_links ZLIB::ZLIB BZip2::BZip2)
  add_library(sparsetrain_codecs INTERFACE)
  foreach(codec IN ITEMS isal>=2.30 lzma>=5.2 zstd>=1.4)
    string(REGEX MATCH "[a-z]+" name ${codec})
    if(PkgConfig_FOUND AND NOT (name STREQUAL isal AND SPARSETRAIN_SANITIZE))
      pkg_check_modules(lib${name} QUIET IMPORTED_TARGET lib${codec})
    endif()
    if(TARGET PkgConfig::lib${name})
      list(APPEND codec_links PkgConfig::lib${name})
    endif()
    string(TOUPPER ${name} upper)
    target_compile_definitions(sparsetrain_codecs INTERFACE
      SPARSETRAIN_BUILT_WITH_${upper}=$<TARGET_EXISTS:PkgConfig::lib${name}>)
  endforeach()
  target_link_libraries(sparsetrain_codecs INTERFACE ${codec_links})
endif()

if(SPARSETRAIN_COMMAND)
  sparsetrain_require(cli11 https://github.com/CLIUtils/CLI11.git v2.4.1 CLI11::CLI11
    FIND CLI11 2.1 CONFIG INCLUDE include)
  sparsetrain_require(toml https://github.com/marzer/tomlplusplus.git v3.4.0
    tomlplusplus::tomlplusplus FIND tomlplusplus 3.3 CONFIG INCLUDE include)
endif()

if(SPARSETRAIN_TESTS)
  sparsetrain_require(googletest https://github.com/google/googletest.git v1.16.0 GTest::gmock
    FIND GTest 1.11 CONFIG SET INSTALL_GTEST=OFF)
endif()
