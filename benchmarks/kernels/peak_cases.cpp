// What the machine can do at best. This file is compiled for the processor that it runs on.

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <memory>
#include <set>

#include "base/machine.hpp"
#include "base/thread_pool.hpp"
#include "benchmarks/common/step_work.hpp"
#include "benchmarks/kernels/cases.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain::benchmark {
namespace {

#if defined(__AVX512F__)
constexpr Index kLanes = 16;
#elif defined(__AVX__)
constexpr Index kLanes = 8;
#else
constexpr Index kLanes = 4;
#endif
using Vector [[gnu::vector_size(4 * kLanes)]] = float;

/// Enough independent chains to fill the multiply-add units, and few enough to stay in registers.
#if defined(__aarch64__)
constexpr Index kChains = 24;
#else
constexpr Index kChains = 12;
#endif
constexpr Index kChainLength = 1 << 19;

void multiply_and_add() {
  float factor = 0.5F;
  ::benchmark::DoNotOptimize(factor);
  Vector chains[kChains];
  // Chains that started alike could be merged.
  for (Index i = 0; i < kChains; ++i) chains[i] = Vector{} + factor * static_cast<float>(i);
  for (Index link = 0; link < kChainLength; ++link) {
#pragma GCC unroll 24
    for (Vector& chain : chains) chain = chain * factor + factor;
  }
  Vector total{};
  for (const Vector& chain : chains) total += chain;
  ::benchmark::DoNotOptimize(total);
}

constexpr Index kLineBytes = 64;
constexpr Index kLineVectors = kLineBytes / sizeof(Vector);

/// Passes over rows of whole cache lines, at `row_of(i)`. Each is cut in three, and the thirds of
/// three coming rows are asked for meanwhile, which keeps more loads in flight than one stream.
template <bool kWrites, class RowOf>
void sweep_rows(Range rows, Index row_lines, const RowOf& row_of) {
  constexpr Index kLinesAhead = 48;
  const Index third = row_lines / 3 * kLineVectors;
  const Index ahead = divide_up(kLinesAhead, row_lines);
  Vector sums[3]{};
  for (Index i = rows.begin; i < rows.end; ++i) {
    Vector* row = row_of(i);
    const Vector* coming[3];
    for (Index part = 0; part < 3; ++part) {
      coming[part] = row_of(std::min(i + ahead + 2 * part, rows.end - 1));
    }
    for (Index line = 0; line < third; line += kLineVectors) {
#pragma GCC unroll 3
      for (Index part = 0; part < 3; ++part) {
        const Index first = part * third + line;
        __builtin_prefetch(coming[part] + first);
        for (Index k = 0; k < kLineVectors; ++k) {
          kWrites ? row[first + k] += 1 : sums[part] += row[first + k];
        }
      }
    }
  }
  Vector total = sums[0] + sums[1] + sums[2];
  ::benchmark::DoNotOptimize(total);
}

/// Passes over a span in order, as several streams: one alone does not fill a core's queues.
template <bool kWrites>
void sweep_span(std::span<Vector> span) {
  constexpr Index kStreams = 4;
  constexpr Index kAhead = 16 * kLineVectors;
  const Index length = std::ssize(span) / kStreams;
  Vector sums[kStreams]{};
  for (Index line = 0; line + kLineVectors <= length; line += kLineVectors) {
#pragma GCC unroll 4
    for (Index stream = 0; stream < kStreams; ++stream) {
      Vector* at = span.data() + stream * length + line;
      __builtin_prefetch(at + kAhead);
      for (Index k = 0; k < kLineVectors; ++k) kWrites ? at[k] += 1 : sums[stream] += at[k];
    }
  }
  Vector total = sums[0] + sums[1] + sums[2] + sums[3];
  ::benchmark::DoNotOptimize(total);
}

/// The cases for some cores, which split each call's work evenly.
class Peaks {
 public:
  Peaks(std::shared_ptr<Array<float>> memory, int cores)
      : memory_(std::move(memory)), pool_(std::make_shared<ThreadPool>(cores)) {}

  void add_arithmetic() const {
    add("multiply-add/registers", {.flops = 2 * kLanes * kChains * kChainLength * cores()},
        [](Index) { multiply_and_add(); });
  }

  template <bool kWrites>
  void add_span(const std::string& name, Index bytes) const {
    // An odd number of lines in each stream keeps them out of each other's cache sets.
    const Index share = ((bytes / cores() / kLineBytes / 4 - 1) | 1) * 4 * kLineVectors;
    add(fmt::format("{}/{}", access(kWrites), name), {.bytes = bytes_of<Vector>(share * cores())},
        [=, all = vectors()](Index core) {
          sweep_span<kWrites>(all.subspan(core * share, share));
        });
  }

  /// Rows of `width` weights with their moments.
  template <bool kWrites>
  void add_random_rows(Index width) const {
    const Index lines = 3 * divide_up(bytes_of<float>(width), kLineBytes);
    const auto order = std::make_shared<Array<std::int32_t>>(
        all_rows(std::ssize(vectors()) / kLineVectors / lines));
    shuffle_rows(*order, 0);
    const Index share = order->size() / cores();
    add(fmt::format("{}/random rows of width {}", access(kWrites), width),
        {.bytes = share * cores() * lines * kLineBytes}, [=, all = vectors().data()](Index core) {
          sweep_rows<kWrites>({core * share, (core + 1) * share}, lines,
                              [&](Index i) { return all + (*order)[i] * lines * kLineVectors; });
        });
  }

 private:
  static const char* access(bool writes) { return writes ? "read-modify-write" : "read"; }
  Index cores() const { return pool_->threads(); }

  std::span<Vector> vectors() const {
    return {reinterpret_cast<Vector*>(memory_->data()),
            static_cast<std::size_t>(memory_->size() / kLanes)};
  }

  template <class Share>
  void add(const std::string& name, Work work, Share share) const {
    add_case(fmt::format("peak/{}/{}", name, cores()), work, [self = *this, share] {
      self.pool_->run(self.cores(), [&](Index core, int) { share(core); });
    });
  }

  std::shared_ptr<Array<float>> memory_;
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace

void add_peak_cases(const Workloads& workloads) {
  constexpr Index kBeyondCaches = Index{1} << 30;
  const auto memory = std::make_shared<Array<float>>(kBeyondCaches / sizeof(float));
  std::ranges::fill(*memory, 1);  // Untouched pages would all be one page of zeros.
  for (const int cores : std::set{1, usable_cores()}) {
    const Peaks peaks(memory, cores);
    peaks.add_arithmetic();
    peaks.add_span<false>("in order", kBeyondCaches);
    peaks.add_span<true>("in order", kBeyondCaches);
    std::set<Index> row_widths;
    for (const auto& [name, workload] : workloads) {
      const Network& network = workload.network;
      if (default_training(workload.batches()).has_idle_rows()) {
        row_widths.insert(network.width(0));
      } else {
        const Index bytes = bytes_of<float>(3 * static_cast<Index>(network.parameters()));
        peaks.add_span<true>("a span the size of " + name, std::min(bytes, kBeyondCaches));
      }
    }
    for (const Index width : row_widths) {
      peaks.add_random_rows<false>(width);
      peaks.add_random_rows<true>(width);
    }
  }
}

}  // namespace sparsetrain::benchmark
