#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sparsetrain/errors.hpp"

namespace sparsetrain {

class ProcessGroup;

/// This process's place among the ranks that mpirun or srun started. Copies share it, and the last
/// one's destructor waits for all ranks. One thread uses it at a time. See
/// docs/reference/devices.md.
class Ranks {
 public:
  /// Runs on a thread of the library's once the job cannot go on, because a rank has died or does
  /// not answer. `reports` is true on one of those that are left, or on all if they never met. The
  /// process should then exit.
  using OnLost = std::function<void(const Error& error, bool reports)>;

  /// How many tasks a launcher says that it started together with this one; 1 with no launcher.
  static int launched();

  /// This process's number, from 0, under a launcher whose copies cannot join, such as torchrun.
  static std::optional<int> place_among_copies();

  /// Loads MPI and waits for all ranks. Unless the caller has initialised MPI, which must be with
  /// MPI_THREAD_MULTIPLE, it does so and finalises it in the end. Throws an InputError.
  explicit Ranks(const OnLost& on_lost = nullptr);

  int rank() const;
  int size() const;

  /// How long this rank waits for one that is alive and does not arrive.
  void set_timeout(double seconds) const;
  static constexpr double kDefaultTimeout = 1800;

  /// All ranks call it, and it returns when all have done their `work`. If that throws on any, all
  /// throw one error, which names the rank unless it was the same everywhere.
  void together(const std::function<void()>& work) const;

  ProcessGroup& group() const { return *group_; }  ///< Internal.

 private:
  std::shared_ptr<ProcessGroup> group_;
};

}  // namespace sparsetrain
