#include "io/part_files.hpp"

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <set>

#include "base/errors.hpp"
#include "sparsetrain/dataset.hpp"

namespace sparsetrain {
namespace {

using PartList = std::vector<std::filesystem::path>;

bool is_partition(const std::filesystem::path& path) {
  return path.filename().string().find('=') != std::string::npos;
}

/// Spark's rule, and checksums that are not hidden.
bool is_marker(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  return (name.starts_with('_') && !is_partition(path)) || name.ends_with(".crc") ||
         (name.starts_with('.') && name != "." && name != "..");
}

void require_finished_job(const std::filesystem::path& folder) {
  std::error_code absent;
  if (std::filesystem::exists(folder / "_SUCCESS", absent)) return;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(folder / "_temporary", absent)) {
    if (!entry.is_regular_file(absent)) continue;
    refuse_file(folder.string(),
                "it has files in _temporary and no _SUCCESS, so the job that writes it has not "
                "finished. Wait for it, run it again, or name the parts with a pattern.");
  }
}

void add_parts(const std::filesystem::path& path, PartList& parts) {
  if (path.string().ends_with("._COPYING_")) {
    refuse_file(path.string(), "this part is still being copied. Wait for that, or remove it.");
  }
  if (!std::filesystem::is_directory(path)) return parts.push_back(path);
  require_finished_job(path);
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(path)) {
    if (is_marker(entry.path())) continue;
    if (entry.is_directory() && !is_partition(entry.path())) {
      refuse_file(entry.path().string(),
                  "this folder lies among the parts, and is not named key=value. Move it or, to "
                  "read the folders too, give the pattern '{}'.",
                  (path / "*").string());
    }
    add_parts(entry.path(), parts);
  }
}

PartList matches_of(const std::filesystem::path& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> release(&found, globfree);
  const auto stop_unless_absent = [](const char*, int error) {
    return error == ENOENT || error == ENOTDIR ? 0 : 1;
  };
  if (glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, stop_unless_absent, &found) == GLOB_ABORTED) {
    refuse_file(pattern.string(), "a folder on its way cannot be read. Check the permissions.");
  }
  PartList matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::erase_if(matches, is_marker);
  return matches;
}

PartList data_files(const std::filesystem::path& name) {
  std::error_code absent;
  const bool is_pattern = name.string().find_first_of("*?[{") != std::string::npos &&
                          !std::filesystem::exists(name, absent);
  if (!is_pattern && !std::filesystem::is_directory(name, absent)) return {name};

  PartList parts;
  try {
    for (const auto& path : is_pattern ? matches_of(name) : PartList{name}) add_parts(path, parts);
  } catch (const std::filesystem::filesystem_error& error) {
    refuse_file(error.path1().string(), "cannot read it: {}. Check the path.",
                error.code().message());
  }
  if (parts.empty()) {
    refuse_file(name.string(), "{}. Check the path.",
                is_pattern ? "no file matches this pattern" : "this folder holds no part files");
  }
  std::ranges::sort(parts, [](auto& a, auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  return parts;
}

/// Parts whose names start alike, and go on with a number.
struct Series {
  std::set<Index> numbers;
  std::size_t digits = SIZE_MAX;
  Index total = 0;  ///< from names such as train-00001-of-00008, and otherwise 0
};

void add_to_series(const std::filesystem::path& file, std::map<std::string, Series>& all) {
  const std::string name = file.filename().string();
  const std::size_t start = name.find_first_of("0123456789");
  if (start == std::string::npos) return;
  const char* const end = name.data() + name.size();
  std::int32_t number = 0;
  const auto [stop, fault] = std::from_chars(&name[start], end, number);
  if (fault != std::errc()) return;
  Series& series = all[(file.parent_path() / name.substr(0, start)).string()];
  series.numbers.insert(number);
  series.digits = std::min<std::size_t>(series.digits, stop - &name[start]);
  std::int32_t total = 0;
  if (std::string_view(stop, end).starts_with("-of-")) std::from_chars(stop + 4, end, total);
  series.total = std::max<Index>(series.total, total);
}

}  // namespace

PartFiles::PartFiles(const std::filesystem::path& given) : name(given.string()) {
  if (!given.empty()) files = data_files(given);
}

// Parts are numbered within each folder, by the first number in their names. Dates and random
// numbers leave gaps anyway, so a series counts only if most of it is there. Spark's start from 0.
std::string PartFiles::gaps_warning() const {
  std::map<std::string, Series> all;
  for (const std::filesystem::path& file : files) add_to_series(file, all);
  Index missing = 0;
  std::string first_missing;
  for (const auto& [start, series] : all) {
    const Index least = *series.numbers.begin();
    const bool counts_from_0 = series.total > 0 ? *series.numbers.rbegin() < series.total
                                                : start.ends_with("part-") && series.digits == 5;
    const Index first = counts_from_0 ? 0 : std::min<Index>(least, 1);
    const Index last = std::max(*series.numbers.rbegin(), first + series.total - 1);
    const Index absent = last - first + 1 - std::ssize(series.numbers);
    if (absent == 0 || (series.total == 0 && absent > std::ssize(series.numbers))) {
      continue;
    }
    Index number = first;
    while (series.numbers.contains(number)) ++number;
    if (missing == 0) first_missing = fmt::format("{}{:0{}}", start, number, series.digits);
    missing += absent;
  }
  if (missing == 0) return "";
  return fmt::format(
      "{} may lack {} of its parts: their numbers skip {}. Check that all were copied.", name,
      missing, first_missing);
}

bool DataFiles::labels_are_data() const {
  return std::ranges::equal(data.files, labels.files, [](auto& a, auto& b) {
    std::error_code absent;
    return std::filesystem::equivalent(a, b, absent);
  });
}

void require_outside(const std::filesystem::path& output, const std::filesystem::path& input) {
  std::error_code absent;
  for (const std::filesystem::path& file : PartFiles(input).files) {
    if (!std::filesystem::equivalent(output, file, absent)) continue;
    refuse_file(output.string(), "writing there would destroy an input. Name another file.");
  }
  if (std::filesystem::equivalent(std::filesystem::absolute(output).parent_path(), input, absent)) {
    refuse_file(
        output.string(),
        "it would be taken for a part, since {} is a folder of parts. Name a file elsewhere.",
        input.string());
  }
}

Index size_of_part(const std::filesystem::path& path) {
  std::error_code no_file;
  return static_cast<Index>(std::filesystem::file_size(path, no_file));
}

}  // namespace sparsetrain
