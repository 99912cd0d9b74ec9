// Properties relate several runs of a kernel. A case names one with property=NAME, so that a violation has a
// line that reproduces it and shrinks like any other.
#pragma once

#include "harness/checker.h"

namespace gemmcheck {

// A case that has run and passed, and the means to run variants of it with the same algorithm.
class Trial {
 public:
  Trial(Checker& checker, std::size_t algorithm, const Plan& plan, const Case& given, Verdict verdict);

  // Without its property= word.
  [[nodiscard]] const Case& given() const { return given_; }

  // Its inputs and outputs, packed.
  [[nodiscard]] const gc_problem& original() const { return original_.problem; }

  [[nodiscard]] bool promises(gc_promise promise) const { return (promises_ & promise) != 0; }

  // Runs and judges a variant, and returns its packed tensors, which last until the next run. Null if the
  // backend does not take it, or if it fails, which fails the property.
  const gc_problem* run(const CaseLine& variant, const InputSource& inputs = {});

  // Fails the property unless the two hold the same values. `what` completes "the output changed ...".
  void expect_equal(const Tensor& expected, const Tensor& actual, std::string_view what);
  void fail(std::string reason);

  [[nodiscard]] const Verdict& verdict() const { return verdict_; }

 private:
  Checker* checker_;
  std::size_t algorithm_;
  std::uint32_t promises_;
  Case given_;
  Instance original_;
  Verdict verdict_;
};

struct Property {
  std::string name;

  // Whether it says anything about this case. Others pass as they would without it.
  std::function<bool(const Case&)> applies;
  std::function<void(Trial&)> check;
};

// Call before checking. `fuzz` tries every registered property.
void register_property(Property property);
const std::vector<Property>& registered_properties();

// Throws an InputError if the case names a property that is not registered.
const Property* property_of(const Case& given);

// Continues from the passing verdict of the checker's last run.
Verdict check_property(Checker& checker, std::size_t algorithm, const Plan& plan, const Case& given,
                       Verdict verdict);

}  // namespace gemmcheck
