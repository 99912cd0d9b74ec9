#include "harness/identify.h"

#include <fmt/format.h>

#include "harness/inputs.h"
#include "harness/judge_product.h"
#include "reference/convert.h"
#include "reference/model.h"

namespace gemmcheck {
namespace {

struct Looser {
  std::string arithmetic;
  std::string_view meaning;
};

std::string with_option(const Arithmetics& arithmetics, std::string_view option) {
  std::vector<std::string> alternatives;
  for (const Arithmetic& arithmetic : arithmetics)
    alternatives.push_back(fmt::format("{} {}", arithmetic.text, option));
  return fmt::to_string(fmt::join(alternatives, " or "));
}

// From the mildest.
std::vector<Looser> looser_arithmetics(const gc_problem& problem) {
  const Dtype a = dtype_of(problem.a);
  const Dtype b = dtype_of(problem.b);
  if (is_integer(a) && is_integer(b)) return {{"ieee", "sums in f32"}};
  const Arithmetics usual = parse_arithmetics("", a, b);
  const int bits = std::max(format_of(a).storage_bits, format_of(b).storage_bits);
  std::vector<Looser> list{{to_string(usual), "the default, with no claim on the order"},
                           {with_option(usual, "flush"), "subnormals flushed to zero"}};
  if (problem.beta != 0 || problem.bias.batch > 0)
    list.push_back({with_option(usual, "round_before_c"), "the product rounded before c is added"});
  if (bits == 64) list.push_back({"ieee acc=f32 operands=f32", "f32 in place of f64"});
  if (a == Dtype::f32)
    list.insert(list.end(), {{"ieee operands=tf32 or ampere or hopper", "tf32 in place of f32"},
                             {"ieee operands=bf16", "bf16 in place of f32"}});
  if (bits <= 8)
    list.insert(list.end(), {{"ada promote=128", "Ada's FP8 instruction"},
                             {"hopper", "fast accumulation"},
                             {"ada", "fast accumulation on Ada"}});
  const std::string split = fmt::format("split={} partials={}", std::max<Index>(1, ceil_div(problem.k, 4)),
                                        a == Dtype::f16 ? "f16" : "bf16");
  list.push_back({with_option(usual, split),
                  a == Dtype::f16 ? "partial sums kept in f16" : "partial sums kept in bf16"});
  if (bits <= 16)
    list.push_back({a == Dtype::f16 && b == Dtype::f16 ? "ieee acc=f16 or hopper acc=f16" : "ieee acc=f16",
                    "an f16 accumulator"});
  return list;
}

bool passes_as(const gc_problem& problem, std::string_view arithmetic, Contract contract = {}) {
  contract.declaration.arithmetics = arithmetics_for(problem, arithmetic);
  return judge(problem, contract).status == Status::pass;
}

// One step of any known instruction fits in this many products, and no chain is promoted sooner.
constexpr Index short_depth = 32;

// The probe's outputs, kept for trying models on.
struct Sample {
  Instance tensors;

  // A corner is enough to refute nearly every wrong model.
  [[nodiscard]] bool is_modelled_by(const std::string& arithmetic, Index depth) const {
    gc_problem corner = tensors.problem;
    corner.m = corner.a.rows = corner.d.rows = std::min<Index>(corner.m, corner.n == 1 ? 24 : 3);
    corner.n = corner.b.rows = corner.d.cols = std::min<Index>(corner.n, 16);
    corner.k = corner.a.cols = corner.b.cols = depth;
    return passes_as(corner, arithmetic + " ordered") && passes_as(tensors.problem, arithmetic + " ordered");
  }
};

std::vector<std::string> named_instructions(Dtype a, Dtype b) {
  std::vector<std::string> list{"ieee"};
  if (a == Dtype::f64) return list;
  const bool fp8 = format_of(a).storage_bits <= 8;
  for (const std::string_view chip : chips_for(a, b)) {
    list.emplace_back(chip);
    if (a == Dtype::f32) list.push_back(fmt::format("{} operand_round=rn", chip));
    if (a == Dtype::f16 || fp8) list.push_back(fmt::format("{} acc=f16", chip));
  }
  if (fp8) list.emplace_back("hopper widened");
  if (a == Dtype::f32)
    list.insert(list.end(),
                {"ieee operands=tf32", "ieee operands=tf32 operand_round=rz", "ieee operands=bf16"});
  if (a == Dtype::f16) list.emplace_back("ieee acc=f16");
  return list;
}

std::vector<std::string> custom_instructions(Dtype a) {
  std::vector<std::string> list;
  for (const int step : {32, 16, 8, 4, 2, 1}) {
    for (int align = 8; align <= 32; ++align) {
      for (int keep = std::min(align, 23); keep >= 8; --keep) {
        for (const char* round : {"rz", "rn"}) {
          list.push_back(fmt::format("custom step={} align={} keep={} round={}", step, align, keep, round));
          if (a == Dtype::f32) list.push_back(list.back() + " operands=tf32 operand_round=rz");
        }
      }
    }
  }
  return list;
}

// How chains may be joined. With block scales, a bare name already promotes at each block.
std::vector<std::string> chain_options(const gc_problem& problem) {
  const bool scaled = scale_block_of(gemm_of(problem)) > 0;
  std::vector<std::string> promotions{
      "", " promote=128", " promote=32", " promote=64", " promote=256", " promote=512"};
  if (scaled) promotions = {" promote=128", " promote=64", " promote=32"};
  std::vector<std::string> list;
  for (const std::string split : {"", " split=512", " split=256", " split=128", " split=64"}) {
    for (const std::string partials : {"", " partials=bf16", " partials=f16"}) {
      if (split.empty() && !partials.empty()) continue;
      for (const std::string& promotion : promotions) {
        list.push_back(fmt::format("{}{}{}", promotion, split, partials));
        if (scaled) list.push_back(list.back() + " scaling=sequential");
      }
    }
  }
  return list;
}

std::string describe(const Arithmetic& arithmetic) {
  std::string text = fmt::format("multiply-adds in order of k, in {}", name_of(arithmetic.accumulator));
  if (arithmetic.is_tensor_core()) {
    text = fmt::format("steps of {} products, aligned to {} bits; {} bits kept by {}", arithmetic.step,
                       arithmetic.align, arithmetic.keep,
                       arithmetic.round == Rounding::toward_zero ? "truncation" : "rounding to nearest");
  }
  if (arithmetic.operands)
    text += fmt::format("; operands {} to {}",
                        arithmetic.operand_round == Rounding::toward_zero ? "cut" : "rounded",
                        name_of(*arithmetic.operands));
  if (arithmetic.promote > 0) text += fmt::format("; promotion every {}", arithmetic.promote);
  if (arithmetic.split > 0) text += fmt::format("; k split every {}", arithmetic.split);
  return text;
}

class Identifier {
 public:
  Identifier(Checker& checker, std::size_t algorithm, Case probe)
      : checker_(checker), algorithm_(algorithm), probe_(std::move(probe)) {}

  Identification run() {
    Identification found{checker_.backend().info().algorithms[algorithm_].name, probe_.line.text(),
                         probe_.dtypes()};
    if (const auto scale = probe_.line.find("a.scale"))
      found.dtypes += fmt::format(", {} by {}", *scale, probe_.line.find("b.scale").value_or(""));
    try {
      std::tie(found.arithmetic, found.description) = search();
    } catch (const RunFailed& failure) {
      found.description = "the probe did not run: " + failure.reason;
    }
    return found;
  }

 private:
  struct RunFailed : std::exception {
    explicit RunFailed(std::string why) : reason(std::move(why)) {}
    std::string reason;
  };

  // With a `depth`, the rest of a is zero.
  Sample sample(std::string_view data, Index seed, Index depth = INT64_MAX) {
    const Case given(CaseLine(probe_.line).set("data", data).set("seed", seed));
    const gc_problem staged = checker_.backend().stage(given);
    generate_inputs(given, staged);
    Tensor rest = view_of(staged.a);
    if (depth < rest.layout.cols) {
      rest.layout.cols -= depth;
      rest.data += bytes_for(rest.dtype, depth);
      fill(rest, 0);
    }
    const Outcome outcome = checker_.run(given, algorithm_);
    if (!outcome.has_outputs) throw RunFailed(outcome.reason);
    Sample copy{{given.problem, given.placement.c_is_d}};
    copy_inputs(staged, copy.tensors.problem);
    copy_outputs(staged, copy.tensors.problem);
    return copy;
  }

  std::pair<std::string, std::string> search() {
    const Dtype a = dtype_of(probe_.problem.a);
    const Dtype b = dtype_of(probe_.problem.b);
    const Sample start = sample("heavy", 1, short_depth);
    const Sample whole = sample("heavy", 2);
    const std::array fresh{sample("normal", 3), sample("positive", 4), sample("outliers", 5),
                           sample("sparse", 6)};
    const auto confirmed = [&](const std::string& text) {
      return std::ranges::all_of(fresh,
                                 [&](const Sample& each) { return passes_as(each.tensors.problem, text); });
    };

    for (const bool named : {true, false}) {
      if (!named && a == Dtype::f64) break;
      for (const std::string& instruction : named ? named_instructions(a, b) : custom_instructions(a)) {
        const bool scaled = probe_.line.find("a.scale").has_value();
        const auto fits_start = [&](const char* option) {
          return start.is_modelled_by(instruction + option, short_depth);
        };
        const bool narrow_parts =
            named && (fits_start(" split=64 partials=bf16") || fits_start(" split=64 partials=f16"));
        if (!fits_start("") && !(scaled && fits_start(" scaling=sequential")) && !narrow_parts) continue;
        for (const std::string& options : chain_options(probe_.problem)) {
          const std::string text = instruction + options + " ordered";
          if (whole.is_modelled_by(instruction + options, probe_.problem.k) && confirmed(text))
            return {text, describe(parse_arithmetics(text, a, b)[0])};
        }
      }
    }

    std::vector<Looser> unordered = looser_arithmetics(probe_.problem);
    unordered.insert(unordered.begin(), {"ieee", "round to nearest"});
    for (const auto& [text, meaning] : unordered) {
      if (passes_as(whole.tensors.problem, text) && confirmed(text))
        return {text, fmt::format("{}; no known order gives its bits", meaning)};
    }
    return {"", "no known arithmetic fits"};
  }

  Checker& checker_;
  std::size_t algorithm_;
  Case probe_;
};

}  // namespace

void identify(Checker& checker, const std::function<void(const Identification&)>& on_found) {
  constexpr std::array<std::string_view, 10> operands{"a=f64",
                                                      "a=f32",
                                                      "a=tf32",
                                                      "a=f16",
                                                      "a=bf16",
                                                      "a=e4m3",
                                                      "a=e5m2",
                                                      "a=e4m3 a.scale=1x128 b.scale=128x128",
                                                      "a=e4m3 a.scale=128x128 b.scale=1x128",
                                                      "a=e4m3 a.scale=1x128 b.scale=1x128"};
  for (const std::size_t algorithm : checker.algorithms_for(GC_GEMM)) {
    for (const std::string_view words : operands) {
      // The widest output shows the most bits.
      const std::string_view outputs = words == "a=f64" ? "f64" : "f32,bf16,f16";
      std::optional<Case> probe;
      for (const std::string_view shape : {"m=128 n=128", "m=1024 n=1", "batch=2 m=128 n=128"}) {
        const CasePattern pattern(
            fmt::format("gemm {} k=1024 {} scale.order=row,col d={}", shape, words, outputs));
        for (Index i = 0; i < pattern.size() && !probe; ++i) {
          CaseLine line = pattern.at(i);
          if (!line.find("a.scale")) line.erase("scale.order");
          if (checker.plan(Case(line), algorithm).accepted) probe.emplace(line);
        }
      }
      if (probe) on_found(Identifier(checker, algorithm, *probe).run());
    }
  }
}

std::optional<std::string> explain_failure(const gc_problem& problem, const Contract& contract,
                                           const Errors& errors) {
  // A looser arithmetic errs all over. Naming one for damage in one place would only invite hiding a bug.
  if (errors.is_local) return std::nullopt;
  if (problem.op == GC_QUANTIZE && passes_as(problem, "ieee division=approximate", contract)) {
    return "it would pass as \"ieee division=approximate\": either neighbour of a tie";
  }
  if (problem.op != GC_GEMM || is_integer(dtype_of(problem.d))) return std::nullopt;
  const std::string declared = to_string(contract.declaration.arithmetics);
  for (const auto& [text, meaning] : looser_arithmetics(problem)) {
    if (text == declared) continue;

    // An element that was wrong rules out most of them, for far less than a verdict costs.
    const Declaration looser{arithmetics_for(problem, text), contract.declaration.zero_alpha_skips_inputs};
    if (!errors.first.empty() && rejects_element(problem, looser, errors.first[0].element)) continue;
    if (passes_as(problem, text, contract)) return fmt::format("it would pass as {:?}: {}", text, meaning);
  }
  return std::nullopt;
}

}  // namespace gemmcheck
