#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <string>

#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// A temporary file with no name, so that it ends with the process. It keeps out of the page cache,
/// which would count against a container's memory. Failures are Errors that name its folder.
class ScratchFile {
 public:
  /// TMPDIR or else /var/tmp, since /tmp is often held in memory.
  static std::string folder();
  static bool is_held_in_memory();

  ScratchFile();
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  void append(std::span<const std::byte> bytes);

  /// Safe from any number of threads.
  void read(Index offset, std::span<std::byte> bytes) const;

 private:
  void note_cached(Index bytes) const;

  int descriptor_;
  mutable std::atomic<Index> cached_ = 0;
};

}  // namespace sparsetrain
