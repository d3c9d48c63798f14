#include "base/ordered_work.hpp"

#include <condition_variable>
#include <exception>
#include <limits>
#include <mutex>
#include <vector>

#include "base/thread_pool.hpp"

namespace sparsetrain {

void run_in_order(Index threads, const OrderedWork& work) {
  std::mutex taking;
  Index taken = 0;
  bool all_taken = false;
  std::mutex turning;
  std::condition_variable turned;
  std::vector<Index> merged(work.stages);
  Index faulty_block = std::numeric_limits<Index>::max();
  std::exception_ptr first_fault;

  const auto attempt = [&](Index block, const auto& step) {
    try {
      step();
    } catch (...) {
      const std::lock_guard lock(turning);
      if (block < faulty_block) first_fault = std::current_exception();
      faulty_block = std::min(faulty_block, block);
    }
  };
  ThreadPool(static_cast<int>(threads)).run_fallible(threads, [&](Index thread) {
    for (bool goes_on = true; goes_on;) {
      std::unique_lock turn_to_take(taking);
      if (all_taken) return;
      const Index block = taken++;
      bool has_block = false;
      attempt(block, [&] { has_block = work.take(thread); });
      all_taken = !has_block;
      turn_to_take.unlock();

      if (has_block) attempt(block, [&] { work.parse(thread); });
      for (Index stage = 0; stage < work.stages; ++stage) {
        std::unique_lock lock(turning);
        turned.wait(lock, [&] { return merged[stage] == block; });
        goes_on = block < faulty_block;
        lock.unlock();
        if (has_block && goes_on) attempt(block, [&] { work.merge(thread, stage); });
        lock.lock();
        goes_on = !first_fault;
        ++merged[stage];
        turned.notify_all();
      }
    }
  });
  if (first_fault) std::rethrow_exception(first_fault);
}

}  // namespace sparsetrain
