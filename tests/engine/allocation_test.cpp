// A program of its own, since it replaces operator new.

#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "backend/cpu/cpu_devices.hpp"
#include "tests/support/allocations.hpp"
#include "tests/support/job.hpp"

void* operator new(std::size_t bytes, std::align_val_t alignment) {
  ++sparsetrain::testing::allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), bytes) != 0)
    throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t bytes) { return operator new(bytes, std::align_val_t{16}); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}

namespace sparsetrain::testing {
namespace {

TEST(Step, AllocatesNothing) {
  const std::vector<Job> jobs{
      {{.dropout = 0.1F}},
      {{.activation = Activation::kGelu,
        .loss = Loss::kSigmoid,
        .norm = Norm::kBatch,
        .input_dropout = 0.1F},
       {.kind = Optimizer::kAdamw, .clip_norm = 1},
       {},
       Precision::kFp16},
      {{.classes = 300, .loss = Loss::kMultinomial, .norm = Norm::kLayer, .transposed = true},
       {.kind = Optimizer::kSgd, .momentum = 0.9},
       {.sampled_softmax = 20},
       Precision::kBf16,
       wavering(1e-2)}};
  for (Job job : jobs) {
    job.sizes.rows = 400;
    job.sizes.hidden = {200, 100};
    job.batch_size = 40;
    const Problem problem = job.problem();
    const EpochBatches batches(job, problem, 0);
    for (const FirstLayer path : {FirstLayer::kDense, FirstLayer::kTouched}) {
      job.optimizer.first_layer = path;
      for (const int replicas : {1, 2, 3}) {
        DataParallelEngine engine(
            cpu::make_devices(replicas, 4), problem.network, job.training(), InitialWeights(0),
            replicas == 3 ? Placement::kSharded : Placement::kMirrored, job.precision);
        std::array<long, 11> after_batch{};
        const auto count = [&](Index done) {
          after_batch[done] = allocations;
          return true;
        };
        engine.train(batches.get(), count, job.rates);
        EXPECT_GT(after_batch[1], 0);
        EXPECT_EQ(after_batch[10], after_batch[1]);
      }
    }
  }
}

}  // namespace
}  // namespace sparsetrain::testing
