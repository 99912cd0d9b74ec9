# A project of your own, with a backend and its tests. Configure it with -DCMAKE_PREFIX_PATH=where/gemmcheck/is.
cmake_minimum_required(VERSION 3.25)
project(my_kernels CXX)

find_package(gemmcheck REQUIRED)
find_package(GTest REQUIRED)

gemmcheck_add_backend(my_backend my_backend.cc)

add_executable(my_test my_test.cc)
target_link_libraries(my_test PRIVATE gemmcheck::properties GTest::gmock_main)
target_compile_definitions(my_test PRIVATE MY_BACKEND="$<TARGET_FILE:my_backend>")
add_dependencies(my_test my_backend)

enable_testing()
include(GoogleTest)
gtest_discover_tests(my_test)
add_test(NAME conformance COMMAND gemmcheck::gemmcheck check --backend $<TARGET_FILE:my_backend>)
