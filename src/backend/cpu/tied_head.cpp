#include "backend/cpu/tied_head.hpp"

#include "backend/cpu/work_split.hpp"

namespace sparsetrain::cpu {

void TiedHead::scale(const Vectors& vectors) const {
  const EvenRuns runs({0, vectors.rows}, 4 * vectors.width, pool.threads());
  pool.run(runs.count(), [&](Index task, int) { kernels.scale_vectors(runs.run(task), vectors); });
}

void TiedHead::contrast(const TiedView& tied, Precision precision, LossStats* row_stats) const {
  const TiedStep& step = tied.step;
  const Vectors& vectors = step.vectors;
  const Index width = vectors.width;
  const Index negatives = step.layout.negatives;
  const Index users = step.own.size();
  const float* own_vectors = vectors.row(step.own.begin);
  float* own_deltas = step.deltas + step.own.begin * width;
  const auto for_each_block = [&](Index rows, Index columns, Index depth, const auto& body) {
    const BlockGrid grid({0, rows}, columns, depth, pool.threads());
    pool.run(grid.count(), [&](Index task, int thread) {
      body(grid.block(task), scratch + thread * kScratchFloats);
    });
  };
  const auto for_each_run = [&](Range rows, Index cost, const auto& body) {
    const EvenRuns runs(rows, cost, pool.threads());
    pool.run(runs.count(), [&](Index task, int) { body(runs.run(task)); });
  };

  // The deltas of other replicas' users and targets are theirs to add.
  if (users < step.layout.users) std::fill_n(step.deltas, vectors.rows * width, 0.0F);
  scale(vectors);
  for_each_block(users, negatives, width, [&](Block block, float* room) {
    kernels.dense_forward(block, own_vectors,
                          {vectors.values, width, negatives, width, true, precision},
                          {.values = step.logits, .width = negatives}, room);
  });
  for_each_run({0, users}, 16 * negatives,
               [&](Range run) { kernels.contrast(run, step, row_stats); });
  for_each_block(users, width, negatives, [&](Block block, float* room) {
    kernels.dense_forward(block, step.logits,
                          {vectors.values, negatives, width, width, false, precision},
                          {.values = own_deltas, .width = width}, room);
  });
  for_each_block(negatives, width, users, [&](Block block, float* room) {
    kernels.dense_gradients(block, step.logits, own_vectors, users, precision,
                            {{.rows = negatives, .width = width, .stride = width}, step.deltas},
                            room);
  });
  for (const Range rows : {Range{0, negatives}, step.own})
    for_each_run(rows, 4 * width, [&](Range run) { kernels.unscale_deltas(run, step); });
  for_each_block(1, width, users, [&](Block block, float* room) {
    kernels.vector_gradients(block, own_deltas, nullptr, users, {tied.bias, tied.bias_gradients},
                             room);
  });
}

}  // namespace sparsetrain::cpu
