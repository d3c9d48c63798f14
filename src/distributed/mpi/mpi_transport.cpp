#include <mpi.h>

#include <array>
#include <chrono>
#include <thread>

#include "base/errors.hpp"
#include "distributed/mpi/module.hpp"
#include "distributed/mpi/watchdog.hpp"

namespace sparsetrain::mpi {
namespace {

/// Returns whether it was this call that initialised MPI.
bool initialise() {
  int initialised = 0;
  int finalised = 0;
  MPI_Initialized(&initialised);
  MPI_Finalized(&finalised);
  if (finalised != 0) {
    refuse("MPI has been finalised, and cannot start again. Keep the first Ranks.");
  }
  int threading = MPI_THREAD_SINGLE;
  if (initialised == 0) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
  } else {
    MPI_Query_thread(&threading);
  }
  if (threading < MPI_THREAD_MULTIPLE) {
    refuse(
        "a thread watches the other ranks, so MPI must be initialised with MPI_THREAD_MULTIPLE.");
  }
  return initialised == 0;
}

/// No message of the caller's can be taken for one of ours.
MPI_Comm own_communicator() {
  MPI_Comm ranks = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
  MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
  return ranks;
}

int ask(int (*question)(MPI_Comm, int*)) {
  int answer = 0;
  question(MPI_COMM_WORLD, &answer);
  return answer;
}

std::vector<std::string> host_names(MPI_Comm ranks) {
  using Name = std::array<char, MPI_MAX_PROCESSOR_NAME>;
  Name own{};
  int length = 0;
  MPI_Get_processor_name(own.data(), &length);
  std::vector<Name> all(ask(MPI_Comm_size));
  MPI_Allgather(own.data(), sizeof own, MPI_CHAR, all.data(), sizeof own, MPI_CHAR, ranks);
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Name& name : all) names.emplace_back(name.data());
  return names;
}

/// MPI's own collectives could not be left when a rank fails, and need not sum in one order. So
/// rounds are made of plain messages, and nothing blocks.
class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(Ranks::OnLost on_lost)
      : owns_mpi_(initialise()),
        rank_(ask(MPI_Comm_rank)),
        rounds_(own_communicator()),
        beats_(own_communicator()),
        hosts_(host_names(rounds_)),
        sends_(hosts_.size(), MPI_REQUEST_NULL),
        receives_(hosts_.size(), MPI_REQUEST_NULL),
        watchdog_(*this, beats_, std::move(on_lost)) {}

  ~MpiTransport() override {
    watchdog_.leave();
    if (watchdog_.is_lost()) return;  // What follows would wait for the lost rank.
    MPI_Comm_free(&rounds_);
    MPI_Comm_free(&beats_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  const std::vector<std::string>& hosts() const override { return hosts_; }
  double timeout() const override { return watchdog_.timeout(); }
  void set_timeout(double seconds) override { watchdog_.set_timeout(seconds); }

  bool do_round(std::span<const Message> messages) override {
    watchdog_.throw_if_lost();
    for_each_peer([&](int peer) { receive(peer, messages[peer].received); });
    for_each_peer([&](int peer) { send(peer, kData, messages[peer].sent); });
    bool all_came = true;
    for_each_peer([&](int peer) {
      const MPI_Status status = finish(peer, receives_[peer]);
      int bytes = 0;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      if (status.MPI_TAG == kWithdrawn) {
        all_came = false;
      } else if (bytes != std::ssize(messages[peer].received)) {
        check(peer, MPI_ERR_COUNT);
      }
    });
    for_each_peer([&](int peer) { finish(peer, sends_[peer]); });
    return all_came;
  }

  void withdraw(const Failure& failure) override {
    watchdog_.throw_if_lost();
    watchdog_.hold(failure);
    unwanted_.resize(kMostBytes);
    for_each_peer([&](int peer) { send(peer, kWithdrawn, {}); });
    for_each_peer([&](int peer) {
      receive(peer, unwanted_);
      finish(peer, receives_[peer]);
    });
    for_each_peer([&](int peer) { finish(peer, sends_[peer]); });
    watchdog_.hold({});
  }

  bool has_any_withdrawn() override {
    watchdog_.throw_if_lost();
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, kWithdrawn, rounds_, &found, MPI_STATUS_IGNORE);
    return found != 0;
  }

 private:
  enum Tag { kData, kWithdrawn };

  /// Each rank starts with another, so that they do not all call on one.
  template <class Visit>
  void for_each_peer(const Visit& visit) const {
    for (int ahead = 1; ahead < size(); ++ahead) visit((rank_ + ahead) % size());
  }

  void send(int peer, Tag tag, std::span<const std::byte> bytes) {
    check(peer, MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, tag,
                          rounds_, &sends_[peer]));
  }

  void receive(int peer, std::span<std::byte> bytes) {
    check(peer, MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, MPI_ANY_TAG,
                          rounds_, &receives_[peer]));
  }

  MPI_Status finish(int peer, MPI_Request& request) {
    MPI_Status status;
    wait_until(peer, [&] {
      int done = 0;
      check(peer, MPI_Test(&request, &done, &status));
      return done != 0;
    });
    return status;
  }

  /// Waits within a step are short. In a long one, such as for a save, the core is given back.
  template <class IsDone>
  void wait_until(int peer, const IsDone& is_done) {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    watchdog_.await(peer);
    while (!is_done()) {
      watchdog_.throw_if_lost();
      if (std::chrono::steady_clock::now() - start < 20ms) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(200us);
      }
    }
    watchdog_.await(Watchdog::kNobody);
  }

  /// No round can follow a broken one. The watchdog ends the job, and may find a better reason.
  void check(int peer, int status) {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    watchdog_.hold({.message = fmt::format("{} is cut off from {}, or out of step with it: {}.",
                                           name(rank_), name(peer), text.data())});
    wait_until(peer, [] { return false; });
  }

  bool owns_mpi_;
  int rank_;
  MPI_Comm rounds_;
  MPI_Comm beats_;
  std::vector<std::string> hosts_;
  std::vector<MPI_Request> sends_;
  std::vector<MPI_Request> receives_;
  std::vector<std::byte> unwanted_;
  Watchdog watchdog_;
};

std::unique_ptr<Transport> join(Ranks::OnLost on_lost) {
  return std::make_unique<MpiTransport>(std::move(on_lost));
}

}  // namespace
}  // namespace sparsetrain::mpi

const sparsetrain::mpi::Module* sparsetrain_mpi_module() {
  static constexpr sparsetrain::mpi::Module kModule{sparsetrain::mpi::join};
  return &kModule;
}
