#include "dataset/streamed_rows.hpp"

#include <algorithm>
#include <vector>

#include "base/checksum.hpp"
#include "dataset/feature_matching.hpp"
#include "dataset/label_digest.hpp"
#include "dataset/label_matching.hpp"
#include "dataset/stored_parts.hpp"
#include "dataset/targets.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

/// Does for each chunk what ModelRows does for a data set in memory.
class ChunkReader {
 public:
  ChunkReader(const Dataset::Contents& data, const Network& network, bool labelled)
      : parts_(data.parts),
        file_(data.file),
        map_(feature_map(data, network)),
        schema_(network.schema()),
        loss_(network.loss),
        normalizes_(network.normalize_rows),
        labelled_(labelled) {}

  void read(Index chunk, Need need, const Rows::Visit& visit, Dropped* outputs = nullptr) const {
    const Range place = parts_->chunks()[chunk].rows;
    std::shared_ptr<const SparseMatrix> features;
    if (need == Need::kAll) features = parts_->read_features(place);
    std::shared_ptr<const SparseMatrix> targets;
    Array<float> weights;
    if (labelled_) {
      targets = targets_for(parts_->read_labels(place, features), schema_, loss_, outputs);
      if (parts_->weights() != nullptr) weights = as_weights(parts_->weights()->read(place));
    }
    if (features && map_) features = with_moved_columns(file_, *features, schema_.features, map_);
    if (features && targets && parts_->labels_are_features() && are_equal(*targets, *features)) {
      targets = features;
    }
    const Array<float> scales = features && normalizes_ ? unit_scales(*features) : Array<float>();
    const Array<std::int32_t> order = all_rows(place.size());
    visit({{features.get(), targets.get(), weights, scales}, order});
  }

  Dropped dropped_features(Index columns) const {
    const auto is_dropped = [&](std::int32_t column) {
      const Index place = map_(column);
      return place < 0 || place >= schema_.features;
    };
    // A map that shifts columns keeps all if it keeps the outermost, and one that hashes keeps all.
    if (!map_ || (!is_dropped(0) && !is_dropped(static_cast<std::int32_t>(columns - 1)))) return {};
    Dropped dropped;
    std::vector<bool> is_counted(columns);
    for (const StoredParts::Chunk& chunk : parts_->chunks()) {
      const std::shared_ptr<const SparseMatrix> features = parts_->read_features(chunk.rows);
      for (const std::int32_t column : features->indices) {
        if (!is_dropped(column)) continue;
        ++dropped.entries;
        dropped.columns += is_counted[column] ? 0 : 1;
        is_counted[column] = true;
        dropped.example = column;
      }
    }
    dropped.kept_entries = parts_->nonzeros() - dropped.entries;
    return dropped;
  }

 private:
  std::shared_ptr<const StoredParts> parts_;
  std::string file_;
  ColumnMap map_;
  Schema schema_;
  Loss loss_;
  bool normalizes_;
  bool labelled_;
};

}  // namespace

Labels digest_of_labels(const StoredParts& parts, std::optional<Task> forced) {
  LabelDigest digest(forced);
  for (const StoredParts::Chunk& chunk : parts.chunks()) digest.add(parts.read_labels(chunk.rows));
  return digest.take();
}

void require_sound_weights(const StoredParts& parts) {
  const StoredLabels* weights = parts.weights();
  if (weights == nullptr) return;
  float greatest = 0;
  for (const StoredParts::Chunk& chunk : parts.chunks()) {
    greatest = std::max(greatest, std::ranges::max(as_weights(weights->read(chunk.rows))));
  }
  require_some_weight(weights->name(), greatest);
}

StreamedRows stream_for(const Dataset::Contents& data, const Network& network, bool labelled) {
  const StoredParts& parts = *data.parts;
  const auto reader = std::make_shared<const ChunkReader>(data, network, labelled);
  StreamedRows rows{.features = reader->dropped_features(data.features->columns)};
  RowStream& stream = rows.stream;
  for (const StoredParts::Chunk& chunk : parts.chunks()) {
    stream.chunks.push_back({chunk.rows, chunk.rows.size(), chunk.bytes});
  }
  stream.read = [reader](Index chunk, Need need, const Rows::Visit& visit) {
    reader->read(chunk, need, visit);
  };
  stream.memory_limit = parts.memory_limit();
  stream.checksums.features = parts.features().checksum();
  if (!labelled) return rows;

  Checksum labels;
  Checksum weights;
  rows.targets_are_features = parts.labels_are_features();
  const auto note = [&](const Rows& read) {
    add_matrix(labels, *read.examples.targets);
    weights.add(read.examples.weights);
    rows.outputs.kept_entries += read.examples.targets->nonzeros();
    if (read.examples.targets != read.examples.features) rows.targets_are_features = false;
  };
  for (Index chunk = 0; chunk < std::ssize(stream.chunks); ++chunk) {
    Dropped outputs;
    reader->read(chunk, rows.targets_are_features ? Need::kAll : Need::kLabels, note, &outputs);
    rows.outputs.entries += outputs.entries;
    if (outputs.entries > 0) rows.outputs.example_id = outputs.example_id;
  }
  stream.checksums.labels = labels.text();
  stream.checksums.weights = weights.text();
  return rows;
}

}  // namespace sparsetrain
