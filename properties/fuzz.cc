#include "properties/fuzz.h"

#include <fmt/format.h>

#include "harness/files/io.h"
#include "properties/generators.h"

namespace gemmcheck {
namespace {

namespace fs = std::filesystem;

// A backend that fails everything must not fill the disk, or the next run's night.
constexpr Index most_unshrunk_per_kind = 3;

// A file's name follows from its line, so runs that find the same failure write the same file.
class Corpus {
 public:
  explicit Corpus(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::vector<CaseLine> lines() const {
    std::vector<CaseLine> all;
    if (folder_.empty() || !fs::exists(folder_)) return all;
    for (const fs::path& path : files_in(folder_, ".cases")) {
      CaseList list;
      try {
        list.add_suite(path);
      } catch (const InputError&) {
        // Another run has just replaced it by its shrunk form.
        if (fs::exists(path)) throw;
      }
      for (Index i = 0; i < list.size(); ++i) all.push_back(list.at(i).given.line);
    }
    return all;
  }

  // Called before shrinking, so that a kill loses nothing, and again after it.
  void keep(const Result& result) {
    if (folder_.empty()) return;
    const fs::path whole = path_for(result.line);
    if (result.reproducer.empty()) {
      was_there_ = fs::exists(whole);
      write(result, result.line);
      return;
    }
    const Index seen = ++seen_[result.finding_key()];
    if (!result.shrunk.empty() && seen == 1) write(result, result.shrunk);
    const bool is_needed =
        result.shrunk.empty() ? seen <= most_unshrunk_per_kind : result.shrunk == result.line && seen == 1;
    std::error_code already_gone;
    if (!is_needed && !was_there_) fs::remove(whole, already_gone);
  }

 private:
  [[nodiscard]] fs::path path_for(const std::string& line) const {
    return folder_ / (file_stem(line) + ".cases");
  }

  void write(const Result& result, const std::string& line) const {
    make_folder(folder_);
    if (fs::exists(path_for(line))) return;
    const std::string found_as = line == result.line ? "" : "# found as: " + result.line + "\n";
    write_atomically(path_for(line),
                     fmt::format("# {} in {:?}, algorithm {:?}\n{}{}\n", name_of(result.verdict.status),
                                 result.run.backend, result.algorithm, found_as, line));
  }

  fs::path folder_;
  std::map<std::string, Index> seen_;
  bool was_there_ = false;
};

}  // namespace

Index fuzz(Session& session, Reports& reports, const FuzzOptions& options) {
  const Clock::time_point start = Clock::now();
  RunInfo& run = session.run_info();
  run.fuzz_seed = options.seed;
  Corpus corpus(options.corpus);
  const auto keep = [&](const Result& result) { corpus.keep(result); };
  const CaseGenerator generator(session.checker(), options.pins);

  // Earlier findings are numbered below zero.
  const std::vector<CaseLine> earlier = corpus.lines();
  for (Index i = run.shard; i < std::ssize(earlier) && !session.should_stop(); i += run.shards)
    session.run({Case(earlier[i])}, i - std::ssize(earlier));
  if (!generator.has_cases()) {
    fmt::print(stderr, "gemmcheck: backend {} takes none of the cases that could be generated\n",
               quote(run.backend));
    return 0;
  }

  Index count = 0;
  for (Index number = run.shard; number < options.cases && !session.should_stop();
       number += run.shards, ++count) {
    const double share_of_time = seconds_since(start) / options.seconds;
    if (share_of_time >= 1) break;
    session.run({Case(generator.at(options.seed, number))}, number, keep);
    reports.progress(
        std::max(share_of_time, static_cast<double>(number + 1) / static_cast<double>(options.cases)));
  }
  return count;
}

double parse_duration(std::string_view text) {
  const std::string lower = lower_case(text);
  const std::size_t end = std::min(lower.size(), lower.find_first_not_of("0123456789."));
  constexpr std::array<std::string_view, 7> units{"", "s", "sec", "m", "min", "h", "d"};
  constexpr std::array seconds{1, 1, 1, 60, 60, 3600, 86400};
  const auto* const unit = std::ranges::find(units, lower.substr(end));
  if (end == 0 || unit == units.end())
    throw InputError(fmt::format("{} is not a duration such as 90s, 20m or 8h", quote(text)));
  return parse_real(lower.substr(0, end)) * seconds.at(unit - units.begin());
}

}  // namespace gemmcheck
