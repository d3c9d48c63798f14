#include "fit/prediction_blocks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/machine.hpp"

namespace sparsetrain {

// A block has enough rows to keep the devices busy, and few enough values to bound the memory.
PredictionBlocks::PredictionBlocks(Predictions all, bool ranked, OnBlock on_block,
                                   std::string_view subject)
    : all_(std::move(all)),
      block_(all_),
      ranked_(ranked),
      on_block_(std::move(on_block)),
      block_rows_(std::clamp<Index>((1 << 21) / all_.outputs, 256, 1 << 16)) {
  const Index held = on_block_ ? std::min(block_rows_, all_.rows) : all_.rows;
  require_memory(
      (ranked ? 12 : 4) * static_cast<double>(held) * static_cast<double>(all_.outputs),
      fmt::format("{}: predicting {} of its rows at once", subject, fmt::group_digits(held)),
      ranked ? "Lower --top-k." : "Keep a few outputs of each row with --top-k.");
  if (on_block_) return;
  all_.values.reserve(all_.rows * all_.outputs);
  all_.items.reserve(ranked ? all_.rows * all_.outputs : 0);
}

void PredictionBlocks::add(Index rows,
                           const std::function<void(Index first, Predictions& block)>& fill) {
  for (Index done = 0; done < rows; done += block_.rows) {
    block_.rows = std::min(block_rows_, rows - done);
    block_.rows_after = all_.rows - block_.rows_before - block_.rows;
    block_.values.assign(block_.rows * block_.outputs, 0);
    block_.items.assign(ranked_ ? block_.values.size() : 0, 0);
    block_.row_ids.clear();
    fill(done, block_);
    if (on_block_) {
      on_block_(block_);
    } else {
      all_.values.insert(all_.values.end(), block_.values.begin(), block_.values.end());
      all_.items.insert(all_.items.end(), block_.items.begin(), block_.items.end());
      all_.row_ids.insert(all_.row_ids.end(), block_.row_ids.begin(), block_.row_ids.end());
    }
    block_.rows_before += block_.rows;
  }
}

Predictions gather_blocks(const EncodedData& rows, Predictions all, bool ranked,
                          const OnBlock& on_block,
                          const std::function<void(const Rows&, Predictions&)>& fill) {
  PredictionBlocks blocks(std::move(all), ranked, on_block, rows.info().file);
  rows.rows()->for_each_window([&](const Rows& some) {
    blocks.add(some.count(), [&](Index first, Predictions& block) {
      block.row_ids = rows.info().ids_of({block.rows_before, block.rows_before + block.rows});
      fill({some.examples, some.order.subspan(first, block.rows), some.seen}, block);
    });
  });
  return std::move(blocks).finish();
}

}  // namespace sparsetrain
