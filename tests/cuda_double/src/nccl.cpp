// The nth collective of every rank joins one meeting, which is a task that follows all their
// streams, and that all their streams then follow. A rank in another process attends by letter.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

#include "letters.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace cuda_double {
namespace {

constexpr auto kNcclCall = library_call<ncclInvalidArgument, ncclUnhandledCudaError>;

enum class Kind { kAllReduce, kAllGather, kReduceScatter, kBroadcast };

// One rank's call. The count is NCCL's: the size of one rank's share, where there are shares.
struct Collective {
  const char* name;
  Kind kind;
  const float* send;
  float* receive;
  std::size_t count;
  int root = 0;
};

struct Attendee {
  Collective collective;
  bool replayed;
  bool receives_wrong_values;
  TaskId departure;
  std::vector<float> by_letter{};
};

// The heads of letters.
struct Greeting {
  int size;
  int gpu;
};
struct Call {
  Kind kind;
  std::size_t count;
  int root;
  bool replayed;
};

struct Meeting {
  TaskId task;
  std::map<int, Attendee> attendees{};
  bool hangs = false;
};

// The ranks that share a unique id.
struct Clique {
  int size = 0;
  std::map<int, int> devices;  // Of the ranks that have joined.
  std::map<std::int64_t, Meeting> meetings;
  ncclResult_t error = ncclSuccess;
  bool aborted = false;
  std::filesystem::path folder;  // Of letters, if the ranks are processes.

  std::filesystem::path greeting(int rank) const { return folder / fmt::format("rank-{}", rank); }
  std::filesystem::path call(int rank, std::int64_t index) const {
    return folder / fmt::format("rank-{}-call-{}", rank, index);
  }
  bool has_formed() const { return std::ssize(devices) == size || error != ncclSuccess; }
};

struct Rank {
  std::shared_ptr<Clique> clique;
  int number;
  int device;
  bool blocking;
  std::int64_t collectives_issued = 0;
  Frontier departures{};
  Frontier replayed_departure{};  // The latest.
  bool finalized = false;
  bool in_progress = false;
  cudaStream_t stream_in_progress = nullptr;
};

// A captured collective holds its rank too, which is how a living graph is noticed.
using Communicators = Handles<ncclComm_t, std::shared_ptr<Rank>, ncclInvalidArgument>;
using Cliques = std::map<std::uintptr_t, std::shared_ptr<Clique>>;

struct BrokenLink {
  LinkFault fault;
  std::int64_t collectives_until_fault;
};

std::optional<LinkFault> next_link_fault(int rank) {
  auto& links = state<std::map<int, BrokenLink>>();
  const auto link = links.find(rank);
  if (link == links.end() || --link->second.collectives_until_fault > 0) return std::nullopt;
  return link->second.fault;
}

// All that the ranks send, summed or side by side.
std::vector<float> combine(const Meeting& meeting) {
  const Collective& first = meeting.attendees.at(0).collective;
  const std::size_t sent =
      first.count * (first.kind == Kind::kReduceScatter ? meeting.attendees.size() : 1);
  const bool sums = first.kind == Kind::kAllReduce || first.kind == Kind::kReduceScatter;
  std::vector<float> result;
  for (const auto& [rank, attendee] : meeting.attendees) {
    const float* const send = attendee.collective.send;
    if (sums && rank > 0) {
      for (std::size_t i = 0; i < sent; ++i) result[i] += send[i];
    } else if (first.kind != Kind::kBroadcast || rank == first.root) {
      result.insert(result.end(), send, send + sent);
    }
  }
  return result;
}

void deliver(const Meeting& meeting) {
  const std::vector<float> result = combine(meeting);
  for (const auto& [rank, attendee] : meeting.attendees) {
    const Collective& call = attendee.collective;
    if (call.receive == nullptr) continue;
    const bool scatters = call.kind == Kind::kReduceScatter;
    const std::size_t count = scatters ? call.count : result.size();
    std::copy_n(result.data() + (scatters ? rank * count : 0), count, call.receive);
    if (attendee.receives_wrong_values) std::for_each_n(call.receive, count, [](float& x) { ++x; });
  }
}

Meeting& meeting_at(const std::shared_ptr<Clique>& clique, std::int64_t index) {
  if (!clique->meetings.contains(index)) {
    const auto ready = [clique, index] {
      const Meeting& meeting = clique->meetings.at(index);
      return std::ssize(meeting.attendees) == clique->size && !meeting.hangs && !clique->aborted &&
             std::ranges::all_of(clique->devices, [](const auto& rank) {
               return device_at(rank.second).sticky_error == cudaSuccess;
             });
    };
    const auto run = [clique, index] { deliver(clique->meetings.extract(index).mapped()); };
    clique->meetings.emplace(index, Meeting{.task = add_task({.run = run, .ready = ready})});
  }
  return clique->meetings.at(index);
}

std::string describe(int rank, const Attendee& attendee) {
  const Collective& call = attendee.collective;
  return fmt::format("rank {} has {} {} (count {}, root {})", rank,
                     attendee.replayed ? "a captured" : "an uncaptured", call.name, call.count,
                     call.root);
}

// Real NCCL notices none of this, and hangs or corrupts memory. The double hangs, and says why.
void check_match(Clique& clique, Meeting& meeting, int rank) {
  const Attendee& mine = meeting.attendees.at(rank);
  for (const auto& [other_rank, theirs] : meeting.attendees) {
    const Collective& a = mine.collective;
    const Collective& b = theirs.collective;
    if (a.kind == b.kind && a.count == b.count && a.root == b.root &&
        mine.replayed == theirs.replayed) {
      continue;
    }
    record_refusal(a.name, fmt::format("mismatched collectives: {}, but {}", describe(rank, mine),
                                       describe(other_rank, theirs)));
    clique.error = ncclInvalidUsage;
    meeting.hangs = true;
    return;
  }
}

TaskId attend(Rank& rank, const Collective& collective, const std::vector<Extent>& buffers,
              const Frontier& after, bool replayed) {
  const std::int64_t index = rank.collectives_issued++;
  Meeting& meeting = meeting_at(rank.clique, index);
  const auto arrive = [=, clique = rank.clique, number = rank.number] {
    require_still_live(buffers);
    if (clique->folder.empty()) return;
    const std::size_t shares = collective.kind == Kind::kReduceScatter ? clique->size : 1;
    const bool sends = collective.kind != Kind::kBroadcast || number == collective.root;
    post(clique->call(number, index),
         Call{collective.kind, collective.count, collective.root, replayed},
         {collective.send, sends ? shares * collective.count : 0});
  };
  const TaskId arrival =
      add_task({.name = collective.name, .device = rank.device, .after = after, .run = arrive});
  pending_task(meeting.task).after.push_back(arrival);
  const TaskId departure = add_task({.device = rank.device, .after = {arrival, meeting.task}});
  std::erase_if(rank.departures, [](TaskId task) { return is_complete({task}); });
  rank.departures.push_back(departure);
  if (replayed) rank.replayed_departure = {departure};

  const std::optional<LinkFault> fault = next_link_fault(rank.number);
  meeting.hangs |= fault == LinkFault::kHang;
  meeting.attendees.emplace(
      rank.number, Attendee{collective, replayed, fault == LinkFault::kWrongValues, departure});
  check_match(*rank.clique, meeting, rank.number);
  return departure;
}

std::vector<Extent> checked_buffers(const Rank& rank, const Collective& call) {
  const bool gathers = call.kind == Kind::kAllGather;
  const bool scatters = call.kind == Kind::kReduceScatter;
  const bool sends = call.kind != Kind::kBroadcast || rank.number == call.root;
  const std::size_t whole = call.count * rank.clique->size;
  const Extent send = extent_of("the send buffer", call.send,
                                !sends     ? 0
                                : scatters ? whole
                                           : call.count);
  const Extent receive =
      extent_of("the receive buffer", call.receive, gathers ? whole : call.count);
  require_on_device(rank.device, {send, receive});
  const std::size_t share = call.count * rank.number;
  const bool in_place = call.send + (scatters ? share : 0) == call.receive + (gathers ? share : 0);
  if (!in_place) require_apart(send, receive);
  return {send, receive};
}

void require_no_error(const Rank& rank) {
  if (rank.clique->error != ncclSuccess) fail(rank.clique->error);
}

Rank& idle_rank(ncclComm_t communicator) {
  Rank& rank = *Communicators::at(communicator);
  require(!rank.in_progress, ncclInvalidArgument,
          "the communicator is used while its last call is still ncclInProgress");
  require_no_error(rank);
  return rank;
}

// The frame of a call that may leave its communicator in progress. The body says if it did.
ncclResult_t lingering_call(const char* name, const std::function<bool()>& body) {
  bool in_progress = false;
  const ncclResult_t result = kNcclCall(name, [&] { in_progress = body(); });
  return in_progress ? ncclInProgress : result;
}

void end_progress(Rank& rank) {
  rank.in_progress = false;
  if (rank.stream_in_progress == nullptr) return;
  Streams::at(std::exchange(rank.stream_in_progress, nullptr)).awaits_nccl = false;
}

ncclResult_t queue_collective(const Collective& collective, ncclDataType_t type, ncclRedOp_t op,
                              ncclComm_t communicator, cudaStream_t handle) {
  return lingering_call(collective.name, [&] {
    Rank& rank = idle_rank(communicator);
    require(!rank.finalized, ncclInvalidArgument, "the communicator is finalized");
    require(type == ncclFloat && op == ncclSum, ncclInvalidArgument,
            "the double has only ncclFloat and ncclSum");
    require(collective.root >= 0 && collective.root < rank.clique->size, ncclInvalidArgument,
            "there is no root {}", collective.root);
    Stream& stream = local_stream(handle);
    require(stream.device == rank.device, ncclInvalidArgument,
            "the communicator belongs to device {}, and the stream to device {}", rank.device,
            stream.device);
    const char* mixing = std::getenv("NCCL_GRAPH_MIXING_SUPPORT");
    require(mixing == nullptr || *mixing != '0' || stream.mark.capture ||
                is_complete(rank.replayed_departure),
            ncclInvalidUsage,
            "with graph mixing off, an uncaptured call meets an outstanding graph launch");
    if (collective.count == 0) return false;

    submit(stream,
           [held = Communicators::at(communicator), collective,
            buffers = checked_buffers(rank, collective)](const Frontier& after, bool replayed) {
             return attend(*held, collective, buffers, after, replayed);
           });
    ++state<Counts>().library_calls;
    require_no_error(rank);
    if (rank.blocking || coin_flip()) return false;
    rank.stream_in_progress = handle;
    return rank.in_progress = stream.awaits_nccl = true;
  });
}

void join(Clique& clique, int size, int rank, int device) {
  std::string misuse;
  if (clique.devices.empty()) clique.size = size;
  if (clique.size != size) misuse = "the ranks disagree on their number";
  if (clique.devices.contains(rank)) misuse = fmt::format("rank {} joins twice", rank);
  for (const auto& [other_rank, other_device] : clique.devices) {
    if (other_device != device) continue;
    misuse = fmt::format("ranks {} and {} are both on device {}", other_rank, rank, device);
  }
  clique.devices.emplace(rank, device);
  if (misuse.empty()) return;
  record_refusal("ncclCommInitRankConfig", misuse);
  clique.error = ncclInvalidUsage;
}

void read_letters(Clique& clique, int rank) {
  if (!clique.devices.contains(rank)) {
    const auto letter = fetch<Greeting>(clique.greeting(rank));
    if (letter) join(clique, letter->head.size, rank, letter->head.gpu);
  }
  for (auto& [index, meeting] : clique.meetings) {
    if (meeting.attendees.contains(rank)) continue;
    auto letter = fetch<Call>(clique.call(rank, index));
    if (!letter) return;
    const Call& call = letter->head;
    const Collective collective{"call by letter", call.kind,  letter->values.data(),
                                nullptr,          call.count, call.root};
    meeting.attendees.emplace(
        rank, Attendee{collective, call.replayed, false, 0, std::move(letter->values)});
    check_match(clique, meeting, rank);
  }
}

// Other processes cannot make this one's queued work run, as other threads can. So a thread does,
// for as long as the communicator lives.
void start_courier(const std::weak_ptr<Rank>& held) {
  std::thread([held] {
    locked_call("the courier", [&] {
      for (; !held.expired(); let_others_run()) {
        const Rank& rank = *held.lock();
        for (int other = 0; other < rank.clique->size; ++other) read_letters(*rank.clique, other);
        advance(rank.device, rank.departures);
      }
    });
  }).detach();
}

// Every byte of the id counts.
std::filesystem::path folder_of(const ncclUniqueId& id) {
  const std::size_t hash = std::hash<std::string_view>()({id.internal, sizeof(id.internal)});
  return fmt::format("{}/{:x}", state<Machine>().network, hash);
}

std::shared_ptr<Clique> clique_of(const ncclUniqueId& id) {
  const bool networked = state<Machine>().network != nullptr;
  std::uintptr_t serial = 0;
  std::memcpy(&serial, id.internal, sizeof(serial));
  require(networked ? exists(folder_of(id)) : state<Cliques>().contains(serial),
          ncclInvalidArgument, "the id is not from ncclGetUniqueId");
  return networked ? std::make_shared<Clique>(Clique{.folder = folder_of(id)})
                   : state<Cliques>().at(serial);
}

void require_no_graphs(ncclComm_t communicator) {
  require(Communicators::at(communicator).use_count() == 1, ncclInvalidUsage,
          "a graph that uses the communicator still lives; real NCCL would wait for it");
}

}  // namespace

void break_link(int rank, LinkFault fault, std::int64_t nth) {
  locked_call(__func__, [&] { state<std::map<int, BrokenLink>>()[rank] = {fault, nth}; });
}

}  // namespace cuda_double

using namespace cuda_double;

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return kNcclCall(__func__, [&] {
    const std::uintptr_t serial = next_serial();
    state<Cliques>()[serial] = std::make_shared<Clique>();
    *id = {};
    std::memcpy(id->internal, &serial, sizeof(serial));
    const pid_t process = getpid();
    std::memcpy(std::end(id->internal) - sizeof(process), &process, sizeof(process));
    if (state<Machine>().network != nullptr) create_directories(folder_of(*id));
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return lingering_call(__func__, [&] {
    *communicator = nullptr;
    const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
    const ncclConfig_t& options = config != nullptr ? *config : defaults;
    require(options.magic == defaults.magic, ncclInvalidArgument,
            "the configuration did not start as NCCL_CONFIG_INITIALIZER");
    require(options.blocking == 0 || options.blocking == 1 || options.blocking == defaults.blocking,
            ncclInvalidArgument, "blocking is {}", options.blocking);
    require(rank >= 0 && rank < size, ncclInvalidArgument, "there is no rank {} of {}", rank, size);
    const std::shared_ptr<Clique> clique = clique_of(id);
    forbid_capturing_thread();
    require_healthy(current_device());

    const auto self =
        std::make_shared<Rank>(Rank{clique, rank, current_device(), options.blocking != 0});
    const int gpu = state<Machine>().first_gpu + self->device;
    join(*clique, size, rank, gpu);
    if (!clique->folder.empty()) {
      post(clique->greeting(rank), Greeting{size, gpu});
      start_courier(self);
    }
    if (self->blocking) {
      block_until([&] { return clique->has_formed(); });
      require_no_error(*self);
    }
    self->in_progress = !self->blocking;
    *communicator = Communicators::add(self);
    return self->in_progress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* result) {
  return kNcclCall(__func__, [&] {
    Rank& rank = *Communicators::at(communicator);
    const bool held_up =
        !rank.clique->has_formed() || (rank.finalized && !advance(rank.device, rank.departures));
    if (rank.clique->error != ncclSuccess || (rank.in_progress && !held_up && coin_flip())) {
      end_progress(rank);
    }
    *result = rank.in_progress ? ncclInProgress : rank.clique->error;
    if (held_up) let_others_run();
  });
}

ncclResult_t ncclAllReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective({__func__, Kind::kAllReduce, static_cast<const float*>(send),
                           static_cast<float*>(receive), count},
                          type, op, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t communicator,
                               cudaStream_t stream) {
  return queue_collective({__func__, Kind::kReduceScatter, static_cast<const float*>(send),
                           static_cast<float*>(receive), count},
                          type, op, communicator, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective({__func__, Kind::kAllGather, static_cast<const float*>(send),
                           static_cast<float*>(receive), count},
                          type, ncclSum, communicator, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t communicator, cudaStream_t stream) {
  return queue_collective({__func__, Kind::kBroadcast, static_cast<const float*>(send),
                           static_cast<float*>(receive), count, root},
                          type, ncclSum, communicator, stream);
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  return lingering_call(__func__, [&] {
    Rank& rank = idle_rank(communicator);
    require(!rank.finalized, ncclInvalidArgument, "the communicator is already finalized");
    require_no_graphs(communicator);
    rank.finalized = true;
    if (!rank.blocking) return rank.in_progress = true;
    wait_for(rank.device, rank.departures);
    return false;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  return kNcclCall(__func__, [&] {
    if (communicator == nullptr) return;
    const Rank& rank = idle_rank(communicator);
    require_no_graphs(communicator);
    wait_for(rank.device, rank.departures);
    Communicators::remove(communicator);
  });
}

// The other ranks are not told: their collectives hang until they abort too.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  return kNcclCall(__func__, [&] {
    if (communicator == nullptr) return;
    require_no_graphs(communicator);
    Rank& rank = *Communicators::at(communicator);
    end_progress(rank);
    rank.clique->aborted = true;
    for (const auto& [index, meeting] : rank.clique->meetings) {
      const auto self = meeting.attendees.find(rank.number);
      if (self == meeting.attendees.end()) continue;
      std::erase(pending_task(self->second.departure).after, meeting.task);
    }
    Communicators::remove(communicator);
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array<const char*, ncclNumResults> kTexts = {
      "no error",
      "unhandled cuda error (run with NCCL_DEBUG=INFO for details)",
      "unhandled system error (run with NCCL_DEBUG=INFO for details)",
      "internal error - please report this issue to the NCCL developers",
      "invalid argument (run with NCCL_DEBUG=WARN for details)",
      "invalid usage (run with NCCL_DEBUG=WARN for details)",
      "remote process exited or there was a network error",
      "NCCL operation in progress"};
  return result < ncclNumResults ? kTexts[result] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  thread_local std::string last;
  last.clear();
  for (const std::string& refusal : refusals()) {
    if (refusal.starts_with("nccl")) last = refusal;
  }
  return last.c_str();
}
