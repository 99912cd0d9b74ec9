# Only programs can link this: Debian's RapidCheck is not position-independent.
add_library(gemmcheck_properties STATIC built_in.cc fuzz.cc generators.cc support.cc variations.cc)
target_link_libraries(gemmcheck_properties PUBLIC gemmcheck_harness rapidcheck)
