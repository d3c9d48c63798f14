#include "benchmarks/kernels/cases.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/flush_denormals.hpp"

namespace sparsetrain::benchmark {
namespace {

/// To float32's rounding. Results that are all zero show nothing, so they never agree.
bool agree(std::span<const float> expected, std::span<const float> actual) {
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  return std::ranges::equal(expected, actual,
                            [&](float a, float b) { return std::abs(a - b) < 1e-4F * largest; });
}

}  // namespace

void add_case(const std::string& name, Work work, Call call) {
  const auto time = [work, call = std::move(call)](::benchmark::State& state) {
    const FlushDenormals flush;
    call();  // Another case has had the caches.
    for ([[maybe_unused]] auto iteration : state) call();
    for (const auto& [counter, count] :
         {std::pair{"FLOP/s", work.flops}, {"bytes/s", work.bytes}}) {
      if (count == 0) continue;
      state.counters[counter] = {static_cast<double>(count),
                                 ::benchmark::Counter::kIsIterationInvariantRate};
    }
  };
  ::benchmark::RegisterBenchmark(name.c_str(), time)
      ->UseRealTime()
      ->Unit(::benchmark::kMicrosecond);
}

void add_contest(const std::string& name, Work work, std::span<float> result,
                 const std::vector<Contestant>& contestants) {
  std::vector<float> expected;
  for (const Contestant& contestant : contestants) {
    const std::string full_name = name + "/" + contestant.name;
    std::ranges::fill(result, 0);
    contestant.call();
    if (expected.empty()) expected.assign(result.begin(), result.end());
    if (!agree(expected, result)) {
      throw std::runtime_error(full_name + " disagrees with " + contestants.front().name);
    }
    add_case(full_name, work, contestant.call);
  }
}

}  // namespace sparsetrain::benchmark
