cmake_minimum_required(VERSION 3.22)
project(recommender LANGUAGES CXX)

find_package(sparsetrain 0.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11)

add_executable(recommender main.cpp recommend.cpp service.cpp)
target_link_libraries(recommender PRIVATE
  sparsetrain::predict nlohmann_json::nlohmann_json PkgConfig::httplib Threads::Threads)

# Where cpp-httplib has TLS, its header calls OpenSSL, which its own flags do not link.
pkg_check_modules(crypto QUIET IMPORTED_TARGET libcrypto)
if(crypto_FOUND)
  target_link_libraries(recommender PRIVATE PkgConfig::crypto)
endif()
