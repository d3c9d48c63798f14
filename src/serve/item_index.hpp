#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kernels/math/row_table.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain::serve {

/// A model's items, as an index takes them.
struct ItemVectors {
  Index count;
  Index width;

  /// Fills [width + 1] with an item's weights and then its bias, or 0. Any thread may call it.
  std::function<void(Index item, std::span<float> vector)> read;
};

/// The model's own file, past any links, so that switching one link switches model and index.
std::filesystem::path indexed_file(const std::filesystem::path& model);
inline std::string index_beside(const std::filesystem::path& file) {
  return file.string() + ".index";
}

/// A graph of hnswlib's over items whose weights are rounded to bytes. It finds those whose inner
/// products with a query are largest. Its safetensors file holds the graph alone, in uint32:
/// each node's output in `items` and top level in `levels`, 33 words for each in `lowest_links`,
/// and 17 for each further level in `upper_links`. A list of links is a count and then room for
/// nodes. The metadata has format_version 1, model_checksum, checksum, entry and breadth.
class ItemIndex {
 public:
  /// Builds it. With several threads, the graph differs from run to run.
  ItemIndex(const ItemVectors& items, int threads,
            const std::function<void(Index done)>& on_progress);

  /// Opens that of a model's file. Throws an InputError.
  ItemIndex(const std::string& model, const std::string& checksum, const ItemVectors& items);
  ~ItemIndex();

  void write(const ByteWriter& to, const std::string& checksum) const;

  /// How many items a search should find, for the recall that was asked for.
  Index breadth() const { return breadth_; }
  void set_breadth(Index breadth) { breadth_ = breadth; }

  /// Fills the start of `found`, in no order. `history` has any items whose vectors make up the
  /// query. Any number of threads may call it at once.
  std::span<std::int32_t> search(std::span<const float> query, std::span<const Entry> history,
                                 std::span<std::int32_t> found) const;

 private:
  struct Graph;

  std::unique_ptr<Graph> graph_;
  Index breadth_ = 1;
};

}  // namespace sparsetrain::serve
