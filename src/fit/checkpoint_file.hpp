#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "distributed/process_group.hpp"
#include "fit/checkpoint.hpp"
#include "io/bytes/atomic_file.hpp"

namespace sparsetrain {

/// The file in which one call of fit() keeps its checkpoint, locked against other runs. All ranks
/// make the same calls, and the first alone chooses and locks the file.
class CheckpointFile {
 public:
  using IsSameFit = std::function<bool(const FitRecord&)>;

  /// `goes_on` is for a fit that stands interrupted in memory, and `earlier` its automatic file, if
  /// it has one. Throws an InputError where starting would lose or repeat another run's work.
  CheckpointFile(const FitOptions& options, ProcessGroup* group, const IsSameFit& is_same_fit,
                 bool goes_on, const std::filesystem::path& earlier);

  bool is_wanted() const { return is_automatic_ || !path_.empty(); }
  bool is_automatic() const { return is_automatic_; }
  bool resumes() const { return resumes_; }

  /// Empty for an automatic one until name() is called.
  const std::filesystem::path& path() const { return path_; }

  /// Gives an automatic one a free name, unless it has one.
  void name();

  /// All ranks write their shares into the one file. False, with nothing changed, where they
  /// cannot: on disks of their own, or in an object store. Throws NotFinite.
  bool save_shares(const CheckpointWriter& writer) const;

  // These are for the first rank alone.
  void require_room(Index bytes) const;
  void save(
      const std::function<void(const ByteWriter&)>& contents) const;  ///< Throws a WriteError.

 private:
  std::filesystem::path default_path() const;
  void choose(const IsSameFit& is_same_fit);
  void share_choice();
  std::unique_ptr<AtomicFile> open() const;

  const FitOptions& options_;
  ProcessGroup* group_;
  std::filesystem::path path_;
  bool is_automatic_ = false;
  bool resumes_ = false;
  std::optional<FileLock> lock_;
};

}  // namespace sparsetrain
