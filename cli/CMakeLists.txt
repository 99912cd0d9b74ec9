add_executable(gemmcheck arguments.cc check.cc files.cc list.cc main.cc measure.cc)
target_link_libraries(gemmcheck PRIVATE gemmcheck_properties CLI11::CLI11)
target_compile_options(gemmcheck PRIVATE -O1)
add_dependencies(gemmcheck modules)
