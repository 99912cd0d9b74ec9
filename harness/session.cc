#include "harness/session.h"

#include <fmt/format.h>

#include "harness/files/golden.h"
#include "harness/files/io.h"
#include "harness/identify.h"
#include "harness/interrupt.h"
#include "harness/property.h"
#include "harness/shrink.h"

namespace gemmcheck {
namespace {

// Explaining a failure takes several more verdicts, and a dump takes disk space.
constexpr Index most_examined = 32;

}  // namespace

Session::Session(SessionOptions options, Reports& reports)
    : options_(std::move(options)), reports_(&reports), checker_(options_.check) {
  const BackendInfo& info = checker_.backend().info();
  run_ = {.backend = info.name,
          .backend_version = info.version,
          .device = info.device,
          .shard = options_.shard,
          .shards = options_.shards};
}

bool Session::should_stop() const {
  return is_interrupted() || (options_.fail_fast && reports_->has_failure());
}

void Session::run(const CaseList& cases) {
  run_.cases = cases.size();
  for (Index number = options_.shard; number < cases.size() && !should_stop(); number += options_.shards) {
    run(cases.at(number), number);
    reports_->progress(static_cast<double>(number + 1) / static_cast<double>(cases.size()));
  }
}

void Session::run(const Job& job, Index number, const std::function<void(const Result&)>& on_failure) {
  std::vector<Result> results;
  try {
    results = checker_.check(job.given, job.inputs,
                             [&](Result& result, const gc_problem& problem, const Contract& contract) {
                               examine(result, job, problem, contract);
                             });
  } catch (const std::bad_alloc&) {
    results.emplace_back(job.given, "").verdict = {Status::error, "out of memory"};
  }
  const bool is_refused = std::ranges::all_of(
      results, [](const Result& result) { return result.verdict.status == Status::unsupported; });
  for (Result& result : results) {
    result.run = run_;
    result.number = number;
    if (is_refused && options_.require_all)
      result.verdict = {Status::fail, "unsupported: " + result.verdict.reason};
    if (is_failure(result.verdict.status)) {
      if (const auto reason = options_.known.reason_for(job.given.line, result.algorithm)) {
        result.verdict.status = Status::known;
        result.notes.insert(result.notes.begin(), *reason);
      } else if (!is_refused) {
        if (on_failure) on_failure(result);
        shrink_failure(result, job);
        if (on_failure) on_failure(result);
      }
    }
    reports_->add(result);
  }
  if (!is_refused) previous_ = job.given.line;
}

void Session::examine(Result& result, const Job& job, const gc_problem& problem, const Contract& contract) {
  if (options_.known.reason_for(job.given.line, result.algorithm) || ++examined_ > most_examined) return;
  if (!options_.check.criterion && job.given.work() < 1e10) {
    if (auto explanation = explain_failure(problem, contract, result.verdict.errors))
      result.notes.push_back(std::move(*explanation));
  }
  if (options_.dump_folder.empty()) return;
  make_folder(options_.dump_folder);
  const std::filesystem::path path =
      options_.dump_folder / (file_stem(result.line + " " + result.algorithm) + ".safetensors");
  write_mismatch(path, job.given, problem);
  result.notes.push_back("its inputs and its expected and computed outputs are in " + path.string());
}

void Session::shrink_failure(Result& result, const Job& job) {
  if (job.inputs) {
    result.reproducer = checker_.command_for(result.algorithm, "--suite " + shell_word(job.file.string()));
    return;
  }
  const double left = options_.shrink_seconds +
                      (options_.shrink_seconds > 0 ? seconds_since(start_) / 10 : 0) - shrinking_seconds_;
  if (left > 0.5 && !is_interrupted()) {
    const Clock::time_point start = Clock::now();
    const std::vector<AlgorithmInfo>& algorithms = checker_.backend().info().algorithms;
    const auto is_it = [&](const AlgorithmInfo& each) {
      return each.name == result.algorithm && each.op == job.given.problem.op;
    };
    const ShrinkOptions options{left / 3, previous_, [&](const CaseLine& line) {
                                  return options_.known.reason_for(line, result.algorithm).has_value();
                                }};
    const Shrunk shrunk = shrink(checker_, std::ranges::find_if(algorithms, is_it) - algorithms.begin(),
                                 job.given.line, result.verdict, options);
    shrinking_seconds_ += seconds_since(start);
    if (shrunk.reproduces) {
      result.shrunk = shrunk.line.text();
      result.shrunk_reason = shrunk.reason;
    } else {
      result.notes.emplace_back(
          "it did not fail again in a new process: it may be a race, or need the calls before it");
    }
    if (shrunk.line.integer("repeat", 1) > 1)
      result.notes.emplace_back(
          "it needs repeats, so it may be a race; a passing run does not prove that one is gone");
  }
  result.reproducer =
      checker_.command_for(result.algorithm, shell_word(result.shrunk.empty() ? result.line : result.shrunk));
}

}  // namespace gemmcheck
