#include "dataset/row_source.hpp"

#include <algorithm>
#include <array>
#include <future>

#include "base/machine.hpp"

namespace sparsetrain {

Rows Chunk::rows() const {
  Examples examples{features.get(), targets.get()};
  if (weights)
    std::tie(examples.weights, examples.weights_identity) =
        std::tie(weights->values, weights->identity);
  if (row_scales)
    std::tie(examples.row_scales, examples.scales_identity) =
        std::tie(row_scales->values, row_scales->identity);
  return {examples, *order, seen.get(), dropped_labels.matrix.get()};
}

// With more, the chunks being read would exceed their eighth of the memory limit.
int loader_threads() { return std::clamp(usable_cores() / 2, 1, 4); }

Index WindowPlan::window_holding(Index place) const {
  return std::ranges::upper_bound(starts_, place) - starts_.begin() - 1;
}

Index RowSource::rows() const {
  Index total = 0;
  for (const ChunkInfo& chunk : chunks_) total += chunk.rows;
  return total;
}

void RowSource::for_each_chunk(Need need, const std::function<void(const Chunk&)>& visit) const {
  for (Index i = 0; i < std::ssize(chunks_); ++i) {
    if (chunks_[i].rows > 0) visit(read(i, need));
  }
}

void RowSource::for_each_window(const std::function<void(const Rows&)>& visit) const {
  const std::unique_ptr<WindowPlan> windows = plan(WindowPlan::Use::kScoring, 1, {});
  std::array<Window, 2> buffers;
  const auto read_window = [&](Index i) { return windows->read(i, buffers[i % 2]); };
  std::future<Rows> next;
  for (Index i = 0; i < windows->count(); ++i) {
    const Rows some = i == 0 ? read_window(0) : next.get();
    if (i + 1 < windows->count()) next = std::async(std::launch::async, read_window, i + 1);
    visit(some);
  }
}

}  // namespace sparsetrain
