#include "harness/suite.h"

#include <fmt/format.h>

#include "harness/files/golden.h"
#include "harness/files/io.h"
#include "harness/property.h"

namespace gemmcheck {

std::span<const BuiltInSuite> built_in_suites() {
  static constexpr std::array suites{
#include "generated/suites.inc"
  };
  return suites;
}

void CaseList::add(Entry entry) {
  if (listed() + entry.pattern.size() > most_cases)
    throw InputError(fmt::format("this makes more than the {} cases that one run takes", most_cases));
  for (Index i = 0; i < entry.pattern.size(); ++i) property_of(Case(entry.pattern.at(i)));
  ends_.push_back(listed() + entry.pattern.size());
  entries_.push_back(std::move(entry));
}

void CaseList::add_line(std::string_view text) { add({CasePattern(text)}); }

void CaseList::add_text(std::string_view text, std::string_view name) {
  for_each_line(text, name, [&](std::string_view line, std::string_view /*comment*/) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() == 2 && lower_case(words[0]) == "generate") {
      generated_ += parse_integer(words[1], 0, most_cases);
    } else {
      add_line(line);
    }
  });
}

void CaseList::add_file(const std::filesystem::path& path) {
  if (lower_case(path.extension().string()) == ".safetensors") {
    add({CasePattern(golden_case(path).text()), path});
  } else {
    add_text(read_text(path), path.string());
  }
}

void CaseList::add_suite(const std::string& name) {
  std::vector<std::string_view> names;
  for (const BuiltInSuite& suite : built_in_suites()) {
    if (suite.name == lower_case(name)) {
      add_text(suite.text, suite.name);
      return;
    }
    names.push_back(suite.name);
  }
  if (!std::filesystem::exists(name) && name.find_first_of("./") == std::string::npos)
    refuse_unknown("suite or file", name, names);
  if (!std::filesystem::is_directory(name)) {
    add_file(name);
    return;
  }
  for (const std::string_view extension : {".cases", ".safetensors"}) {
    for (const std::filesystem::path& path : files_in(name, extension)) add_file(path);
  }
}

Job CaseList::at(Index index) const {
  if (index >= listed()) return {Case(generator_(index - listed()))};
  const auto end = std::ranges::upper_bound(ends_, index);
  const Entry& entry = entries_[end - ends_.begin()];
  Job job{Case(entry.pattern.at(index - (*end - entry.pattern.size()))), {}, entry.golden_file};
  if (!job.file.empty())
    job.inputs = [path = job.file](const gc_problem& packed) { read_golden_inputs(path, packed); };
  return job;
}

KnownFailures::KnownFailures(std::string_view text, std::string_view name) {
  for_each_line(text, name, [&](std::string_view line, std::string_view reason) {
    if (reason.empty()) throw InputError("a known failure needs its reason after a #");
    constexpr std::string_view algorithm_key = "algo=";
    std::string algorithm;
    std::string rest;
    for (const std::string_view word : split_words(line)) {
      if (lower_case(word).starts_with(algorithm_key)) {
        algorithm = lower_case(word.substr(algorithm_key.size()));
      } else {
        rest.append(word).append(" ");
      }
    }
    entries_.push_back({CasePattern(rest, GC_GEMM), algorithm, std::string(reason)});
  });
}

std::optional<std::string> KnownFailures::reason_for(const CaseLine& line, std::string_view algorithm) const {
  for (const Entry& entry : entries_) {
    if ((entry.algorithm.empty() || entry.algorithm == lower_case(algorithm)) && entry.pattern.matches(line))
      return entry.reason;
  }
  return std::nullopt;
}

}  // namespace gemmcheck
