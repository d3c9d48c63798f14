#include "distributed/mpi/watchdog.hpp"

#include <algorithm>
#include <chrono>

namespace sparsetrain::mpi {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr Index kTicksBetweenBeats = 5;
constexpr double kLongestSilence = 15;  // seconds

constexpr std::string_view kGoOn = "--resume goes on from the last checkpoint.";

double seconds_in(Index ticks) { return std::chrono::duration<double>(ticks * kTick).count(); }

}  // namespace

Watchdog::Watchdog(const Transport& transport, MPI_Comm ranks, Ranks::OnLost on_lost)
    : transport_(transport),
      ranks_(ranks),
      on_lost_(std::move(on_lost)),
      peers_(transport.size()),
      thread_([this] { run(); }) {}

void Watchdog::leave() {
  {
    const std::scoped_lock lock(mutex_);
    leaving_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Watchdog::await(int rank) {
  waited_ticks_ = 0;
  awaited_ = rank;
}

void Watchdog::hold(Failure failure) {
  const std::scoped_lock lock(mutex_);
  held_ = std::move(failure);
}

void Watchdog::throw_if_lost() const {
  if (lost_) Failure{alarm_.is_bad_input, alarm_.message.data()}.raise();
}

void Watchdog::run() {
  bool& has_left = peers_[transport_.rank()].has_left;
  for (Index tick = 0;; ++tick) {
    if (!has_left) {
      std::unique_lock lock(mutex_);
      has_left = woken_.wait_for(lock, kTick, [this] { return leaving_; });
      if (has_left || tick % kTicksBetweenBeats == 0) send_to_all(has_left ? kLeft : kBeat);
    } else {
      constexpr int kLooks = 20;  // Most likely the others are leaving too.
      for (int look = 0; look < kLooks; ++look) {
        if (!listen()) return give_up();
        if (std::ranges::all_of(peers_, &Peer::has_left)) return;
        std::this_thread::sleep_for(kTick / kLooks);
      }
    }
    if (!listen()) return give_up();
    if (const std::optional<Failure> fault = find_fault()) {
      raise_alarm(*fault);
      return give_up();
    }
  }
}

// A message that cannot be sent needs no handling: its receiver falls silent.
void Watchdog::send_to_all(Tag tag) {
  for (int peer = 0; peer < transport_.size(); ++peer) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (peer != transport_.rank() && MPI_Isend(&alarm_, tag == kAlarm ? sizeof alarm_ : 0, MPI_BYTE,
                                               peer, tag, ranks_, &request) == MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }
}

/// False on another rank's alarm.
bool Watchdog::listen() {
  // A probe that finds nothing may have fetched something for the next.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ranks_, &found, &status);
    misses = found == 0 ? misses + 1 : 0;
    if (found == 0) continue;
    MPI_Recv(&alarm_, sizeof alarm_, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, ranks_,
             MPI_STATUS_IGNORE);
    if (status.MPI_TAG == kAlarm) return false;
    peers_[status.MPI_SOURCE] = {.has_left = status.MPI_TAG == kLeft};
  }
  return true;
}

double Watchdog::silence_limit() const { return std::min(kLongestSilence, timeout()); }

std::optional<Failure> Watchdog::find_fault() {
  for (int rank = 0; rank < transport_.size(); ++rank) {
    Peer& peer = peers_[rank];
    if (rank == transport_.rank() || peer.has_left) continue;
    if (seconds_in(++peer.silent_ticks) < silence_limit()) continue;
    return Failure{.message = fmt::format(
                       "{} has given no sign of life for {:g} s: it has died, frozen or been cut "
                       "off. {}",
                       transport_.name(rank), silence_limit(), kGoOn)};
  }

  const int awaited = awaited_;
  if (awaited == kNobody) return std::nullopt;
  // A death explains a wait, so it gets a second's start.
  const double waited = seconds_in(++waited_ticks_) - 1;
  if (waited < silence_limit()) return std::nullopt;
  if (const std::scoped_lock lock(mutex_); !held_.message.empty()) return held_;
  if (peers_[awaited].has_left) {
    return Failure{.message = transport_.name(awaited) + " has left while the others need it."};
  }
  if (waited < timeout()) return std::nullopt;
  return Failure{.message = fmt::format(
                     "{} is alive, but has kept the others waiting for {:g} s. If it needs that "
                     "long to read or save, raise --rank-timeout. {}",
                     transport_.name(awaited), timeout(), kGoOn)};
}

// Ranks that raise it at the same time choose the same one to report it.
void Watchdog::raise_alarm(const Failure& failure) {
  const auto is_present = [this](const Peer& peer) {
    return &peer == &peers_[transport_.rank()] ||
           (!peer.has_left && seconds_in(peer.silent_ticks) < silence_limit() / 2);
  };
  alarm_ = {static_cast<int>(std::ranges::find_if(peers_, is_present) - peers_.begin()),
            failure.is_bad_input};
  failure.message.copy(alarm_.message.data(), alarm_.message.size() - 1);
  send_to_all(kAlarm);
}

// A launcher kills all ranks when the first exits, so the alarm and its report get time to leave.
void Watchdog::give_up() {
  const bool reports = alarm_.reporter == transport_.rank();
  for (int tick = 0; tick < (reports ? 2 : 10); ++tick) {
    int unused = 0;
    MPI_Iprobe(transport_.rank(), kAlarm, ranks_, &unused, MPI_STATUS_IGNORE);
    std::this_thread::sleep_for(kTick);
  }
  if (on_lost_ && alarm_.is_bad_input) {
    on_lost_(InputError(alarm_.message.data()), reports);
  } else if (on_lost_) {
    on_lost_(Error(alarm_.message.data()), reports);
  }
  lost_ = true;
}

}  // namespace sparsetrain::mpi
