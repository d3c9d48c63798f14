#include "dataset/division.hpp"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <numeric>

#include "base/errors.hpp"
#include "base/input_file.hpp"
#include "dataset/packed_piece.hpp"
#include "dataset/reading_choice.hpp"
#include "dataset/spill_source.hpp"
#include "kernels/math/random_keys.hpp"
#include "sparse/reorder.hpp"
#include "sparse/shares.hpp"

namespace sparsetrain {
namespace {

bool all_pass(ProcessGroup& group, const std::string& text) {
  return std::ranges::count(group.all_gather_texts(text), text) == group.size();
}

std::string places_and_times(const PartFiles& parts) {
  Checksum checksum;
  for (const std::filesystem::path& part : parts.files) {
    checksum.add(std::filesystem::canonical(part).native())
        .add(std::array{std::filesystem::last_write_time(part).time_since_epoch().count()});
  }
  return checksum.text();
}

std::string checksum_of_bytes(const PartFiles& parts) {
  Checksum checksum;
  Array<std::byte> block(Index{1} << 20);
  for (const std::filesystem::path& part : parts.files) {
    const InputFile file(part);
    for (Index done = 0; done < file.size(); done += block.size()) {
      const std::span bytes = std::span(block).first(std::min(block.size(), file.size() - done));
      file.read(done, bytes);
      checksum.add(bytes);
    }
  }
  return checksum.text();
}

struct EntrySums {
  std::uint64_t hashes = 0;
  Index owned = 0;
};

EntrySums sum_entries(const RowSource& source, Ownership ownership) {
  EntrySums sums;
  for (Index i = 0; i < std::ssize(source.chunks()); ++i) {
    const Chunk chunk = source.read(i, Need::kAll);
    const SparseMatrix& features = *chunk.features;
    for (Index row = 0; row < features.rows; ++row) {
      const std::uint64_t key = subkey(0, source.chunks()[i].place.begin + row);
      for (Index k = features.offsets[row]; k < features.offsets[row + 1]; ++k) {
        sums.hashes += scramble(
            key ^ std::bit_cast<std::uint64_t>(Entry{features.indices[k], features.values[k]}));
        sums.owned += static_cast<Index>(ownership.owns(features.indices[k]));
      }
    }
  }
  return sums;
}

Chunk with_share(Chunk chunk, Need need, Ownership ownership) {
  if (!chunk.features) return chunk;
  if (need == Need::kUnitScales) chunk.row_scales = row_values(unit_scales(*chunk.features));
  chunk.features = shared(share_of(*chunk.features, ownership));
  return chunk;
}

Source share_of_rows(const DatasetInfo& data, Index memory_limit, Ownership ownership) {
  const Source whole = data.source;
  if (whole->windows_fingerprint().empty())
    return memory_source(with_share(whole->read(0, Need::kAll), Need::kUnitScales, ownership));
  const auto read = [=](Range rows, Need need) {
    const auto& chunks = whole->chunks();
    const auto found = std::ranges::lower_bound(chunks, rows.begin, {},
                                                [](const auto& one) { return one.place.begin; });
    return with_share(whole->read(found - chunks.begin(), need), need, ownership);
  };
  return spill_source(data.file, whole->chunks(), read, memory_limit, "");
}

}  // namespace

Dataset undivided(const Dataset& data) {
  const Division* division = data.contents().division.get();
  if (division == nullptr) return data;
  if (!division->whole) division->whole = division->read_whole();
  return *division->whole;
}

bool have_same_files(ProcessGroup& group, const DataFiles& files, const DataOptions& options) {
  std::string text = fmt::format("{} {} {} {} {}", options.memory_limit, options.hash_features,
                                 options.index_base.value_or(-1), may_divide(options),
                                 options.divides_features.has_value());
  bool are_regular = true;
  for (const PartFiles* parts : {&files.data, &files.labels, &files.weights}) {
    text += parts->is_one_file() ? " file" : " parts";
    for (const std::filesystem::path& part : parts->files) {
      std::error_code irregular;
      text += fmt::format(" {}", std::filesystem::file_size(part, irregular));
      are_regular = are_regular && !irregular;
    }
  }
  if (!all_pass(group, text) || !are_regular) return false;
  // A part that one rank parses for all is never compared later. Reading it is far quicker than
  // parsing it, and is needless where all have the very same file.
  return files.data.is_one_file() || all_pass(group, places_and_times(files.data)) ||
         all_pass(group, checksum_of_bytes(files.data));
}

// A model's ids or hash could move a column to another owner.
bool may_divide(const DataOptions& options) {
  const Encoding& model = model_encoding(options);
  return options.divides_features != false && !model.feature_ids &&
         model.hashing != Hashing::kColumns;
}

// With fewer features, or shorter rows, sharding the first layer seldom pays.
bool pays_to_divide(const DataOptions& options, Index rows, Index columns, Index nonzeros) {
  return options.divides_features.value_or(columns >= 1 << 14 && nonzeros >= 8 * rows);
}

// Labels as wide as the features may be the same items, or show that the two were swapped.
bool suits_division(const DatasetInfo& data) {
  return data.labels && data.labels->columns < data.columns && !data.row_ids;
}

void divide(DatasetInfo& data, const Ranks& ranks, const DataOptions& options, bool is_share,
            std::function<Dataset()> read_whole) {
  ProcessGroup& group = ranks.group();
  const Ownership ownership{group.rank(), group.size()};
  auto [sum, owned] = sum_entries(*data.source, ownership);
  if (is_share) {
    if (const std::vector<Index> all = group.all_gather_values(owned);
        std::accumulate(all.begin(), all.end(), Index{0}) != data.nonzeros)
      fail(
          "the ranks' shares of {} do not add up. Give --no-shard-first-layer, and please report "
          "this.",
          data.file);
    group.all_reduce(std::span(&sum, 1));
  } else {
    // A fit will name what differs.
    if (!all_pass(group, fmt::format("{} {} {}", sum, data.rows, data.columns))) return;
    data.source = share_of_rows(data, options.memory_limit, ownership);
  }
  data.division = std::make_shared<Division>(
      Division{ranks, fmt::format("{:x}", sum), owned, std::move(read_whole)});
}

std::string digest_of_features(const DatasetInfo& data) {
  return data.division ? data.division->digest
                       : fmt::format("{:x}", sum_entries(*data.source, {}).hashes);
}

SparseMatrix joined_shares(ProcessGroup& sharers, const SparseMatrix& share) {
  std::vector<std::int32_t> row_of;
  std::vector<std::int32_t> column_of;
  std::vector<float> values;
  for (const std::string& bytes : sharers.all_gather_texts(packed({.matrix = copy_of(share)}))) {
    const SparseMatrix theirs = unpacked_piece(bytes).matrix;
    for (std::int32_t row = 0; row < theirs.rows; ++row) {
      row_of.insert(row_of.end(), theirs.row(row).size(), row);
      std::ranges::copy(theirs.columns_of(row), std::back_inserter(column_of));
      std::ranges::copy(theirs.values_of(row), std::back_inserter(values));
    }
  }
  SparseMatrix whole = group_by_row(share.rows, share.columns, row_of, column_of, values);
  make_canonical(whole);
  return whole;
}

}  // namespace sparsetrain
