#pragma once

#include <filesystem>

namespace sparsetrain {

/// An open file under an exclusive flock(), which the destructor or remove_temporary_files()
/// deletes. The lock ends with the process, and so tells a live file from an abandoned one. A
/// process id would not do: ids are reused, and mean nothing across containers.
class TemporaryFile {
 public:
  TemporaryFile() = default;
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  enum class Outcome { kOpened, kTaken, kFailed };  ///< After kFailed, errno says why.

  /// `flags` are added to O_WRONLY. Where a file system has no locks, it does without.
  Outcome open(const std::filesystem::path& path, int flags);

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }

  /// Returns false on an error, which errno then tells. The file is still deleted in the end.
  bool close();

  /// Spares the file, or whatever has its name by now.
  void keep();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  int slot_ = -1;  ///< among the names that remove_temporary_files() knows
};

/// The absolute path of the file that writing to `path` would reach, which need not exist.
std::filesystem::path link_target(const std::filesystem::path& path);

}  // namespace sparsetrain
