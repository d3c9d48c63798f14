// Each workload's real step, on all cores.

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <memory>

#include "backend/cpu/cpu_devices.hpp"
#include "base/machine.hpp"
#include "benchmarks/common/step_work.hpp"
#include "benchmarks/kernels/cases.hpp"
#include "engine/data_parallel_engine.hpp"

namespace sparsetrain::benchmark {

// An iteration is an epoch, since the back end looks ahead within a pass. The first epoch is not
// timed: rows that no step has touched yet are cheaper.
void add_step_cases(const Workloads& workloads) {
  for (const auto& [name, workload] : workloads) {
    const auto time =
        [&network = workload.network, batches = workload.batches(),
         slot = std::make_shared<std::optional<DataParallelEngine>>()](::benchmark::State& state) {
          std::optional<DataParallelEngine>& engine = *slot;
          if (!engine) {
            engine.emplace(cpu::make_devices(1, usable_cores()), network, default_training(batches),
                           InitialWeights(0));
            engine->train(batches);
          }
          for ([[maybe_unused]] auto iteration : state) engine->train(batches);
          state.counters["steps"] = static_cast<double>(batches.count());
          for (const auto& [what, count] : count_step_work(network, batches)) {
            state.counters[what] = count;
          }
        };
    ::benchmark::RegisterBenchmark(fmt::format("step/epoch/{}/{}", name, kOurs).c_str(), time)
        ->Iterations(1)
        ->UseRealTime()
        ->Unit(::benchmark::kMillisecond);
  }
}

}  // namespace sparsetrain::benchmark
