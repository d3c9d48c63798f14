#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sparse/sparse_matrix.hpp"

// What libFuzzer runs in scripts/fuzz, and mutation_test.cpp in every build.

namespace sparsetrain::fuzz {

struct Target {
  std::string_view name;

  /// Reads any bytes. Only an InputError is a proper refusal: anything else that it throws is a
  /// fault.
  void (*read)(std::string_view bytes);

  /// Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

std::vector<Target> binary_targets();
std::vector<Target> model_targets();
std::vector<Target> text_targets();
std::vector<Target> all_targets();

/// Returns whether the bytes were accepted. Readers see 32 MB of memory meanwhile.
bool accepts(const Target& target, std::string_view bytes);

/// Throws std::logic_error unless it holds.
void require(bool condition, const char* what);

/// Checks all that SparseMatrix promises.
void require_finished(const SparseMatrix& matrix);

/// A name in a folder that lasts as long as the process.
std::filesystem::path scratch_path(std::string_view name);
std::string file_bytes(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace sparsetrain::fuzz
