cmake_minimum_required(VERSION 3.25)
project(gemmcheck VERSION 0.1.0 LANGUAGES CXX)

option(GEMMCHECK_TESTS "Build the tests and benchmarks" ON)
option(GEMMCHECK_CUDA "Build the GPU backends if the CUDA Toolkit is installed" ON)
option(GEMMCHECK_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(GEMMCHECK_LIBFUZZER "Build the libFuzzer program for the readers; needs clang" OFF)
option(GEMMCHECK_PYTHON "Build the Python package into the build folder" OFF)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(reference)
add_subdirectory(backends)
add_subdirectory(harness)
add_subdirectory(properties)
add_subdirectory(cli)
if(GEMMCHECK_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/install.cmake)
