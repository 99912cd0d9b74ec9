include(${PROJECT_SOURCE_DIR}/cmake/embed_suites.cmake)

add_library(gemmcheck_harness STATIC
  backend_process.cc bench.cc case.cc case_line.cc case_reader.cc checker.cc criteria.cc data.cc footprint.cc identify.cc
  inputs.cc intervals.cc judge.cc judge_product.cc keys.cc problem.cc property.cc protocol.cc random.cc result.cc
  corners.cc session.cc shrink.cc suite.cc takes.cc wrong_set.cc
  files/dump.cc files/golden.cc files/hex.cc files/io.cc files/load.cc files/parts.cc files/npy.cc files/safetensors.cc files/stored_views.cc
  files/tensor_file.cc files/verify.cc
  reports/html.cc reports/json.cc reports/junit.cc reports/merge.cc reports/summary.cc reports/terminal.cc
  worker/executor.cc worker/guarded_buffer.cc worker/mappings.cc worker/serve.cc)
target_include_directories(gemmcheck_harness SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIRECTORY} ${XXHASH_INCLUDE_DIRECTORY}
  ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gemmcheck_harness PUBLIC gemmcheck_reference gemmcheck_interface
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> pugixml::pugixml ${CMAKE_DL_LIBS})

add_executable(worker worker/main.cc)
target_link_libraries(worker PRIVATE gemmcheck_harness)
set_target_properties(worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GEMMCHECK_MODULE_DIRECTORY})
add_dependencies(modules worker)

if(GEMMCHECK_LIBFUZZER)
  add_executable(fuzz_readers tests/fuzz_readers.cc)
  target_link_libraries(fuzz_readers PRIVATE gemmcheck_harness -fsanitize=fuzzer)
else()
  # So that it keeps compiling, and is linted.
  add_library(fuzz_readers OBJECT tests/fuzz_readers.cc)
  target_link_libraries(fuzz_readers PRIVATE gemmcheck_harness)
endif()

gemmcheck_add_tests(harness LIBRARIES gemmcheck_harness
  SOURCES tests/case_test.cc tests/data_test.cc tests/hardware_test.cc tests/judge_test.cc tests/worker_test.cc)
