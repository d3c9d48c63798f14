#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "sparsetrain/types.hpp"

// How files are saved, and the checks that tell before any work whether they can be.

namespace sparsetrain {

/// Takes a file's bytes in order, some at a time.
using ByteWriter = std::function<void(std::string_view bytes)>;

/// Saves the bytes that `contents` writes, atomically. It follows links, and keeps the mode and
/// owner of a file that it replaces. A new file takes those of `like`, if that exists.
void save_file(const std::filesystem::path& path,
               const std::function<void(const ByteWriter&)>& contents,
               const std::filesystem::path& like = {});

/// Throws an InputError unless a file of `bytes` can be saved at `path`. Like any save, it removes
/// the temporary files that killed processes left for that path.
void require_writable(const std::filesystem::path& path, Index bytes = 0);

enum class FileKind { kModel, kPredictions, kHistory, kOnnx, kReport, kIds, kIndex };

/// Throws an InputError if `path` holds anything but a file of this kind. An empty file passes.
void require_replaceable(const std::filesystem::path& path, FileKind kind);

/// Keeps other runs from saving to a path, until it is destroyed or its process ends.
class FileLock {
 public:
  /// Throws an InputError if another run holds the path.
  static FileLock take(const std::filesystem::path& path);

  /// Empty if another run holds the path.
  static std::optional<FileLock> try_take(const std::filesystem::path& path);

  /// Takes the first of `path` and its numbered siblings that no file has and no run holds. The
  /// siblings of m.safetensors are m-2.safetensors, m-3.safetensors and so on.
  static FileLock take_free_name(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

 private:
  struct Held;

  std::filesystem::path path_;
  std::shared_ptr<const Held> held_;
};

/// Removes the files of this process's unfinished saves and of its locks. It is for a signal
/// handler that is about to end the process, and is safe to call there.
void remove_temporary_files() noexcept;

}  // namespace sparsetrain
