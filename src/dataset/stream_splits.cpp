#include "dataset/stream_splits.hpp"

#include <fmt/core.h>

#include <memory>

#include "dataset/history_split.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {

StreamSplit split_stream(const RowStream& all, double fraction, bool at_random,
                         std::uint64_t seed) {
  const SplitRule rule(all.rows(), fraction, at_random, seed);
  // Each chunk's rows, and how many before them are trained on.
  const auto starts = std::make_shared<std::vector<std::pair<Range, Index>>>();
  const auto side = [&](Array<std::int32_t> RowSplit::* member) {
    return all.through([=](Index chunk, Rows rows, const Rows::Visit& visit) {
      const RowSplit split = rule.apply((*starts)[chunk].first, (*starts)[chunk].second);
      rows.order = split.*member;
      visit(rows);
    });
  };
  StreamSplit split{side(&RowSplit::training), side(&RowSplit::validation)};
  Index kept = 0;
  for (std::size_t i = 0; i < all.chunks.size(); ++i) {
    const Range place = all.chunks[i].place;
    starts->emplace_back(place, kept);
    const Index trained = rule.apply(place, kept).training.size();
    split.training.chunks[i].rows = trained;
    split.validation.chunks[i].rows = place.size() - trained;
    kept += trained;
  }
  split.training.checksums.choice = fmt::format("{} {}", at_random ? "random" : "first", kept);
  split.validation.checksums = {};
  return split;
}

StreamSplit split_streamed_histories(const RowStream& all, double fraction, std::uint64_t seed,
                                     bool normalizes) {
  const auto side = [&](bool validates) {
    RowStream stream = all;
    stream.read = [=](Index chunk, Need /*need*/, const Rows::Visit& visit) {
      all.read(chunk, Need::kAll, [&](const Rows& rows) {
        const HistorySplit split(rows.examples, fraction, seed, normalizes,
                                 all.chunks[chunk].place.begin);
        visit(validates ? split.validation() : split.training());
      });
    };
    return stream;
  };
  StreamSplit split{side(false), side(true)};
  for (Index i = 0; i < std::ssize(all.chunks); ++i) {
    split.validation.read(i, Need::kLabels, [&](const Rows& rows) {
      split.validation.chunks[i].rows = rows.count();
    });
  }
  split.training.checksums.choice = fmt::format("history {}", fraction);
  split.validation.checksums = {};
  return split;
}

}  // namespace sparsetrain
