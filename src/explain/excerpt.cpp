#include "explain/excerpt.hpp"

#include <algorithm>

#include "dataset/division.hpp"
#include "kernels/math/random_keys.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

Rows gather_rows(const RowSource& source, std::span<const Index> places, Window& buffer) {
  buffer.clear();
  Index before = 0;
  for (Index i = 0; i < std::ssize(source.chunks()); before += source.chunks()[i++].rows) {
    const std::span within(std::ranges::lower_bound(places, before),
                           std::ranges::lower_bound(places, before + source.chunks()[i].rows));
    if (within.empty()) continue;
    const Chunk chunk = source.read(i, Need::kAll);
    std::vector<std::int32_t> rows(within.size());
    std::ranges::transform(within, rows.begin(),
                           [&](Index place) { return (*chunk.order)[place - before]; });
    const Rows chosen{chunk.rows().examples, rows};
    buffer.append_features(chosen);
    buffer.append_others(chosen);
  }
  buffer.order_rows(std::ssize(places), {});
  return buffer.finish();
}

}  // namespace

Excerpt::Excerpt(const Network& network, const WeightSource& weights, const RowSource& source,
                 std::span<const Index> places)
    : whole_table_(network.tensors().front()),
      weights_(weights),
      network_(network),
      rows_(gather_rows(source, places, buffer_)),
      features_(copy_of(*rows_.examples.features)),
      origins_(features_.indices.begin(), features_.indices.end()) {
  rows_.examples.features = &features_;
  network_.table_precision = TablePrecision::kFp32;  // The table's gradient can then be stored.
  if (origins_.empty()) origins_.push_back(0);
  if (network.tied) {
    const Array<std::int32_t> items = all_rows(network.features);
    origins_.assign(items.begin(), items.end());
  }
  std::ranges::sort(origins_);
  origins_.erase(std::unique(origins_.begin(), origins_.end()), origins_.end());
  for (std::int32_t& column : features_.indices)
    column =
        static_cast<std::int32_t>(std::ranges::lower_bound(origins_, column) - origins_.begin());
  network_.features = features_.columns = std::ssize(origins_);
  network_.encoding = {.target_units = network.encoding.target_units};
}

void Excerpt::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  if (!tensor.is_table() || tensor.tied) return weights_.read(tensor, first_row, values);
  for (Index row = 0; row < std::ssize(values) / tensor.width; ++row) {
    weights_.read(whole_table_, origins_[first_row + row],
                  values.subspan(row * tensor.width, tensor.width));
  }
}

Source whole_sample(const RowSource& source, ProcessGroup* sharers) {
  Window buffer;
  const Rows rows = gather_rows(source, sample_places(source.rows()), buffer);
  const Examples& examples = rows.examples;
  const auto values_of = [](std::span<const float> values) {
    return values.empty() ? nullptr : row_values(Array<float>(values));
  };
  return memory_source(
      {.features = shared(sharers != nullptr ? joined_shares(*sharers, *examples.features)
                                             : copy_of(*examples.features)),
       .weights = values_of(examples.weights),
       .targets = shared(copy_of(*examples.targets)),
       .row_scales = values_of(examples.row_scales),
       .order = std::make_shared<Array<std::int32_t>>(rows.order)});
}

// One from each of equal stretches. Even steps could fall in with a period of the file.
std::vector<Index> sample_places(Index rows, Index most, std::uint64_t seed) {
  const Index count = std::min(rows, most);
  std::vector<Index> places(count);
  for (Index i = 0; i < count; ++i) {
    const Index first = i * rows / count;
    places[i] = first + static_cast<Index>(subkey(seed, i) % ((i + 1) * rows / count - first));
  }
  return places;
}

}  // namespace sparsetrain
