if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The program finds its worker and modules at ../lib/gemmcheck, in the build tree as when installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(GEMMCHECK_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gemmcheck)

add_library(gemmcheck_options INTERFACE)
target_include_directories(gemmcheck_options INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:include/gemmcheck>)
target_compile_features(gemmcheck_options INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
target_compile_definitions(gemmcheck_options INTERFACE GEMMCHECK_VERSION="${PROJECT_VERSION}")

# Fusing a multiply with an add would change bits from one machine to the next. The other two flags change no
# result, and let loops with selects and square roots vectorise.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-fno-math-errno>")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-Wno-psabi>")

# g++ 12 sees overlapping copies in correct uses of std::string, and clang objects to its library's own internals.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations;-Wno-pass-failed>")

if(GEMMCHECK_LIBFUZZER)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
set(GEMMCHECK_TEST_SECONDS 900)
if(GEMMCHECK_SANITIZE)
  set(GEMMCHECK_TEST_SECONDS 3600)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fsanitize=address,undefined>
                      $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize-recover=all>)
  add_link_options(-fsanitize=address,undefined)
endif()
