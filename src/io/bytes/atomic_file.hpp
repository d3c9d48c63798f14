#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "io/bytes/temporary_file.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// A file could not be written. Whatever was to be saved is unharmed.
class WriteError : public Error {
 public:
  using Error::Error;
};

/// Removes the temporary files that killed processes left for an absolute path.
void remove_abandoned_files(const std::filesystem::path& target);

/// Writes under a temporary name beside `path`, which changes only at commit(). It writes strictly
/// in order, since object stores allow nothing else. The constructor throws an InputError where
/// `path` cannot be written; later failures are WriteErrors.
class AtomicFile {
 public:
  /// See save_file() for `like`. It calls remove_abandoned_files().
  explicit AtomicFile(const std::filesystem::path& path, const std::filesystem::path& like = {});

  /// Throws an InputError unless the disk, the quota and the process's limit allow this size.
  void require_room(Index bytes) const;

  void append(std::string_view bytes);
  void commit();

  /// For a PartWriter in another process.
  std::string temporary_name() const { return temporary_.path().filename().string(); }

  /// Takes in what such a writer has added, if the bytes before `end` show that it arrived.
  bool adopt(Index end, std::string_view last_bytes);

 private:
  void copy_over_target();

  std::string name_;
  std::filesystem::path target_;
  TemporaryFile temporary_;
  Index size_ = 0;
};

/// Writes a part of another process's AtomicFile, beside `path`. Failures are WriteErrors.
class PartWriter {
 public:
  PartWriter(const std::filesystem::path& path, const std::string& temporary_name, Index offset);
  ~PartWriter();
  PartWriter(const PartWriter&) = delete;
  PartWriter& operator=(const PartWriter&) = delete;

  void append(std::string_view bytes);
  void finish();

 private:
  std::string name_;
  int descriptor_;
  Index offset_;
};

}  // namespace sparsetrain
