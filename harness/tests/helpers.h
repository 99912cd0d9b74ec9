#pragma once

#include <gmock/gmock.h>

#include "harness/checker.h"
#include "harness/inputs.h"

namespace gemmcheck {

inline std::string test_backend(const std::string& name, const std::string& argument = "") {
  return (module_directory() / "tests" / (name + ".so")).string() + (argument.empty() ? "" : ":" + argument);
}

// A case's inputs, with the exact outputs or those of a model.
inline Instance solved(const std::string& line, const std::string& model = "") {
  const Case given(line);
  Instance instance(given.problem, given.placement.c_is_d);
  generate_inputs(given, instance.problem);
  model.empty() ? compute_reference(instance.problem)
                : compute_model(instance.problem, parse_model(instance.problem, model), false);
  return instance;
}

template <class Action>
std::string input_error_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace gemmcheck
