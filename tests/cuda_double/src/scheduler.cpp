#include "scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <map>

#include "machine.hpp"

namespace cuda_double {
namespace {

// Long enough for the slowest host thread under a sanitizer, and shorter than a test's time-out.
constexpr std::chrono::seconds kPatience{30};

struct Pending {
  Task task;
  std::uint64_t last_walk = 0;
};

struct Schedule {
  std::map<TaskId, Pending> pending;
  TaskId tasks_added = 0;
  std::uint64_t walks = 0;
};

void execute(const Task& task) {
  cudaError_t& sticky_error = device_at(task.device).sticky_error;
  if (!task.run || sticky_error != cudaSuccess) return;
  try {
    task.run();
  } catch (const Failure& failure) {
    if (!failure.misuse.empty()) record_refusal(task.name, failure.misuse);
    sticky_error = static_cast<cudaError_t>(failure.code);
  }
}

}  // namespace

TaskId add_task(Task task) {
  auto& schedule = state<Schedule>();
  schedule.pending.emplace(++schedule.tasks_added, Pending{.task = std::move(task)});
  return schedule.tasks_added;
}

Task& pending_task(TaskId id) { return state<Schedule>().pending.at(id).task; }

Frontier pending_on(int device) {
  Frontier frontier;
  for (const auto& [id, pending] : state<Schedule>().pending) {
    if (pending.task.device == device) frontier.push_back(id);
  }
  return frontier;
}

void merge(Frontier& into, const Frontier& other) {
  for (const TaskId id : other) {
    if (std::ranges::find(into, id) == into.end()) into.push_back(id);
  }
}

bool is_complete(const Frontier& frontier) {
  const auto& pending = state<Schedule>().pending;
  return std::ranges::none_of(frontier, [&](TaskId id) { return pending.contains(id); });
}

// Depth first, with each task's predecessors in random order: one whole branch then runs before
// the other. Picking among the ready tasks would almost never let a branch fall far behind.
bool advance(int device, const Frontier& goal) {
  auto& schedule = state<Schedule>();
  const std::uint64_t walk = ++schedule.walks;

  struct Visit {
    TaskId id;
    bool is_return;
  };
  std::vector<Visit> stack;
  const auto descend = [&](const Frontier& frontier) {
    for (const TaskId id : frontier) stack.push_back({id, false});
    permute(stack.end() - std::ssize(frontier), stack.end());
  };

  descend(goal);
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    const auto found = schedule.pending.find(visit.id);
    if (found == schedule.pending.end()) continue;
    const Task& task = found->second.task;
    if (std::exchange(found->second.last_walk, walk) != walk) {
      stack.push_back({visit.id, true});
      descend(task.after);
    } else if (visit.is_return && is_complete(task.after) && (!task.ready || task.ready())) {
      if (!device_at(task.device).hangs) execute(task);
      if (!device_at(task.device).hangs) schedule.pending.erase(found);
    }
  }
  return is_complete(goal) || device_at(device).sticky_error != cudaSuccess;
}

void block_until(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!done()) {
    require(std::chrono::steady_clock::now() < deadline, cudaErrorLaunchFailure,
            "blocked for {} s on work that cannot finish; a real program would hang here",
            kPatience.count());
    let_others_run();
  }
}

void wait_for(int device, const Frontier& goal) {
  ++state<Counts>().blocking_waits;
  // A copy, as another host thread may move the stream or event on during the wait.
  block_until([device, goal] { return advance(device, goal); });
}

}  // namespace cuda_double
