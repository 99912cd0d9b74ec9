// Every variant that a property runs is judged against the reference, which on exact data already demands
// equal bits. Beyond that, a property compares bits only where the backend has promised them.
#include "properties/built_in.h"

#include <fmt/format.h>

#include "harness/property.h"
#include "reference/convert.h"

namespace gemmcheck {
namespace {

bool is_plain_gemm(const Case& given) {
  return given.problem.op == GC_GEMM && given.problem.grouping == GC_UNGROUPED && given.work() > 0;
}
bool is_quantize(const Case& given) { return given.problem.op == GC_QUANTIZE; }

Tensor output_of(const gc_problem& problem) { return view_of(problem, main_output(problem)); }

InputSource same_inputs(const Trial& trial) {
  return [&trial](const gc_problem& packed) { copy_inputs(trial.original(), packed); };
}

// Rows in no group may hold anything.
bool is_repeatable(const Trial& trial) {
  return trial.promises(GC_DETERMINISTIC) && trial.original().grouping == GC_UNGROUPED;
}

void check_transposition(Trial& trial) {
  const CaseLine& line = trial.given().line;
  CaseLine swapped(GC_GEMM);
  for (const auto& [key, value] : line.words()) {
    std::string name = key->name;
    if (name == "m" || name == "n") name = name == "m" ? "n" : "m";
    if (name.size() == 1 || name[1] == '.') name[0] = name[0] == 'a' ? 'b' : (name[0] == 'b' ? 'a' : name[0]);
    if (!name.starts_with("warm") && !name.starts_with("c.") && !name.starts_with("d."))
      swapped.set(name, value);
  }
  swapped.set("d.order", line.find("d.order") ? "row" : "col")
      .set("d.zero_point", line.integer("d.zero_point", 0));
  trial.run(swapped, [&](const gc_problem& packed) {
    gc_problem from = trial.original();
    std::swap(from.a, from.b);
    std::swap(from.a_scale, from.b_scale);
    from.c = transpose_of(from.c);
    copy_inputs(from, packed);
  });
}

void check_scaling(Trial& trial) {
  const gc_problem& original = trial.original();
  CaseLine scaled = trial.given().line;
  scaled.set("alpha", fmt::to_string(4 * original.alpha)).set("beta", fmt::to_string(4 * original.beta));
  trial.run(scaled, same_inputs(trial));
}

void reverse_rows(const Tensor& from, const Tensor& to) {
  for (Index matrix = 0; matrix < stored_matrices(to.layout); ++matrix) {
    for (Index row = 0; row < to.layout.rows; ++row)
      copy_block(from, {matrix, row, 0, 1, to.layout.cols}, to, matrix, to.layout.rows - 1 - row, 0);
  }
}

void check_row_permutation(Trial& trial) {
  const gc_problem& original = trial.original();
  const gc_problem* const reversed = trial.run(trial.given().line, [&](const gc_problem& packed) {
    copy_inputs(original, packed);
    for (const Slot slot : {Slot::a, Slot::a_scale, Slot::c})
      reverse_rows(view_of(original, slot), view_of(packed, slot));
  });
  if (reversed == nullptr || !trial.promises(GC_BATCH_INVARIANT)) return;
  const OwnedTensor restored = OwnedTensor::like(view_of(original.d));
  reverse_rows(view_of(reversed->d), restored);
  trial.expect_equal(view_of(original.d), restored, "when the rows were reversed");
}

// The problem of some rows of one matrix of a batch.
gc_problem part_of(gc_problem problem, Index matrix, Index rows) {
  for (const Slot slot : {Slot::a, Slot::b, Slot::c, Slot::d, Slot::a_scale, Slot::b_scale}) {
    gc_tensor& tensor = tensor_at(problem, slot);
    if (tensor.batch == 0) continue;
    tensor.data = view_of(tensor).data + bytes_for(dtype_of(tensor), matrix * tensor.batch_stride);
    tensor.batch = 1;
    if (slot == Slot::d) tensor.rows = rows;
  }
  return problem;
}

void check_part(Trial& trial, Index matrix, Index rows, std::string_view what) {
  const gc_problem part = part_of(trial.original(), matrix, rows);
  const gc_problem* const alone = trial.run(CaseLine(trial.given().line).set("batch", 1).set("m", rows),
                                            [&](const gc_problem& packed) { copy_inputs(part, packed); });
  if (alone != nullptr && trial.promises(GC_BATCH_INVARIANT))
    trial.expect_equal(view_of(part.d), view_of(alone->d), what);
}

void check_batch_against_loop(Trial& trial) {
  for (Index matrix = 0; matrix < std::min<Index>(trial.original().batch, 8); ++matrix) {
    check_part(trial, matrix, trial.original().m, fmt::format("when matrix {} ran alone", matrix));
  }
}

void check_batch_invariance(Trial& trial) {
  const Index m = trial.original().m;
  for (const Index rows : {Index{1}, std::min<Index>(m, 128), ceil_div(m, 2)})
    check_part(trial, 0, rows, fmt::format("when only {} of the {} rows ran", rows, m));
}

// Only the memory around and between the elements changes.
void check_padding(Trial& trial) {
  CaseLine padded = trial.given().line;
  for (const char* key : {"a.pad", "b.pad", "d.pad", "x.pad", "q.pad"}) {
    if (find_key(padded.op(), key) != nullptr) padded.set(key, padded.integer(key, 0) + 256);
  }
  const gc_problem* const moved =
      trial.run(padded.set("guard", padded.find("guard") ? "end" : "start"), same_inputs(trial));
  if (moved != nullptr && trial.promises(GC_BATCH_INVARIANT) && is_repeatable(trial))
    trial.expect_equal(output_of(trial.original()), output_of(*moved), "with more padding");
}

void check_history(Trial& trial) {
  const gc_problem* const again = trial.run(CaseLine(trial.given().line).set("warm", 2), same_inputs(trial));
  if (again != nullptr && is_repeatable(trial))
    trial.expect_equal(output_of(trial.original()), output_of(*again), "after calls with other data");
}

void check_determinism(Trial& trial) {
  for (int run = 0; run < 4 && is_repeatable(trial); ++run) {
    const gc_problem* const again = trial.run(trial.given().line, same_inputs(trial));
    if (again != nullptr)
      trial.expect_equal(output_of(trial.original()), output_of(*again), "between two identical calls");
  }
}

// Calls visit(x, q, scale) for each element with a finite x and a scale that is a normal number.
template <class Visit>
void for_each_quantized(const gc_problem& problem, const Visit& visit) {
  const Tensor x = view_of(problem.x);
  const Scale scale = view_of(problem.scale);
  for (Index i = 0; i < x.layout.count(); ++i) {
    const Element at{i / x.layout.cols / x.layout.rows, i / x.layout.cols % x.layout.rows, i % x.layout.cols};
    const double value = x.value(at.matrix, at.row, at.col);
    const double factor = scale.at(at.matrix, at.row, at.col) * problem.global_scale;
    if (std::isfinite(value) && std::isnormal(static_cast<float>(factor)))
      visit(at, value, view_of(problem.q).value(at.matrix, at.row, at.col), factor);
  }
}

void check_round_trip(Trial& trial) {
  const gc_problem& problem = trial.original();
  const Dtype dtype = dtype_of(problem.q);
  const double slack =
      2 * roundoff(dtype_of(problem.scale.factors)) * (problem.recipe < GC_MX_FLOOR ? 1 : 0) + 0x1p-19;
  const bool is_stored_finely =
      problem.recipe >= GC_MX_FLOOR || format_of(dtype_of(problem.scale.factors)).exponent_bits == 8;
  for_each_quantized(problem, [&](const Element& at, double x, double q, double scale) {
    const double half_step =
        std::max(least_positive(dtype), is_integer(dtype) ? 0 : std::abs(q) * 2 * roundoff(dtype)) / 2;
    if (!is_stored_finely || std::abs(q) >= largest(dtype) ||
        std::abs(q - x / scale) <= half_step + slack * std::abs(x / scale))
      return;
    trial.fail(fmt::format("x[{},{}] = {} comes back as {}, more than half a step away", at.row, at.col, x,
                           q * scale));
  });
}

void check_monotonicity(Trial& trial) {
  std::optional<std::tuple<Element, double, double>> last;
  for_each_quantized(trial.original(), [&](const Element& at, double x, double q, double /*scale*/) {
    if (last) {
      const auto& [before, last_x, last_q] = *last;
      const Index width = trial.original().scale.block_cols;
      const bool same_block =
          before.matrix == at.matrix && before.row == at.row && before.col / width == at.col / width;
      if (same_block && (x - last_x) * (q - last_q) < 0)
        trial.fail(fmt::format("x[{},{}] and the element before it are quantized in the other order", at.row,
                               at.col));
    }
    last = {at, x, q};
  });
}

}  // namespace

void register_built_in_properties() {
  const auto always = [](const Case& /*given*/) { return true; };
  const auto has_no_bias = [](const Case& given) {
    return is_plain_gemm(given) && given.problem.bias.batch == 0;
  };
  const auto has_free_rows = [](const Case& given) {
    return is_plain_gemm(given) && given.problem.a_scale.block_rows == 1;
  };
  register_property({"transposition", has_no_bias, check_transposition});
  register_property({"scaling", is_plain_gemm, check_scaling});
  register_property({"row-permutation", has_free_rows, check_row_permutation});
  register_property({"batch-loop", is_plain_gemm, check_batch_against_loop});
  register_property({"batch-invariance", is_plain_gemm, check_batch_invariance});
  register_property({"padding", always, check_padding});
  register_property({"history", always, check_history});
  register_property({"determinism", always, check_determinism});
  register_property({"round-trip", is_quantize, check_round_trip});
  register_property({"monotonicity", is_quantize, check_monotonicity});
}

}  // namespace gemmcheck
