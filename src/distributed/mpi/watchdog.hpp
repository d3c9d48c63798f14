#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "backend/transport.hpp"
#include "sparsetrain/ranks.hpp"

namespace sparsetrain::mpi {

/// A thread that sends every other rank a heartbeat and listens for theirs, whatever the rest of
/// the process is doing. MPI itself would wait for ever for a rank that is dead or frozen.
///
/// It counts time in its own ticks, so a job that is suspended as a whole takes no harm.
class Watchdog {
 public:
  /// The communicator is its own.
  Watchdog(const Transport& transport, MPI_Comm ranks, Ranks::OnLost on_lost);

  /// Returns when all ranks have left, or the job is lost.
  void leave();

  void set_timeout(double seconds) { timeout_ = seconds; }
  double timeout() const { return timeout_; }

  /// Starts the clock on a wait for one rank, or stops it.
  void await(int rank);
  static constexpr int kNobody = -1;

  /// While it has a message, a long wait ends the job with this failure.
  void hold(Failure failure);

  bool is_lost() const { return lost_; }
  void throw_if_lost() const;

 private:
  enum Tag { kBeat, kLeft, kAlarm };

  /// Short enough to be sent without the receiver's help.
  struct Alarm {
    int reporter = 0;
    bool is_bad_input = false;
    std::array<char, 2000> message{};
  };

  struct Peer {
    Index silent_ticks = 0;
    bool has_left = false;
  };

  void run();
  void send_to_all(Tag tag);
  bool listen();
  std::optional<Failure> find_fault();
  double silence_limit() const;
  void raise_alarm(const Failure& failure);
  void give_up();

  const Transport& transport_;
  MPI_Comm ranks_;
  Ranks::OnLost on_lost_;
  std::vector<Peer> peers_;
  Alarm alarm_;

  std::atomic<double> timeout_ = Ranks::kDefaultTimeout;
  std::atomic<int> awaited_ = kNobody;
  std::atomic<Index> waited_ticks_ = 0;
  std::atomic<bool> lost_ = false;

  std::mutex mutex_;
  std::condition_variable woken_;
  Failure held_;
  bool leaving_ = false;

  std::thread thread_;
};

}  // namespace sparsetrain::mpi
