#include "dataset/landmarks.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "dataset/division.hpp"
#include "dataset/feature_matching.hpp"
#include "encoding/id_list.hpp"

namespace sparsetrain {
namespace {

constexpr Index kMostSampledRows = 4096;
constexpr Index kMostSampledNonzeros = 1 << 19;
constexpr std::size_t kLandmarksByCount = 8;

/// The G statistic that one feature reaches by chance less than once in ten million times.
constexpr double kBeyondChance = 30;

/// Evenly spaced rows from a few stretches of the data set, so that a stream reads few chunks.
std::vector<Index> sampled_rows(Index rows, Index nonzeros) {
  constexpr Index kStretches = 32;
  const Index length = std::min<Index>(divide_up(rows, kStretches), 2048);
  const Index wanted =
      std::clamp<Index>(kMostSampledNonzeros / (nonzeros / rows + 1), 1, kMostSampledRows);
  const Index stride = divide_up(std::min(rows, length * kStretches), wanted);
  std::vector<Index> sample;
  for (Index stretch = 0, passed = 0; stretch < kStretches; ++stretch) {
    const Index first = rows * stretch / kStretches;
    for (Index row = first; row < std::min(first + length, rows * (stretch + 1) / kStretches);
         ++row) {
      if (passed++ % stride == 0) sample.push_back(row);
    }
  }
  return sample;
}

/// Shows the features of each sampled row, once each, as `map` places them. Returns the number of
/// rows.
Index visit_sample(const DatasetInfo& data, const ColumnMap& map,
                   const std::function<void(Index)>& visit) {
  const std::vector<Index> sample = sampled_rows(data.rows, data.nonzeros);
  const auto& chunks = data.source->chunks();
  std::shared_ptr<const SparseMatrix> matrix;
  Range held;
  std::vector<Index> features;
  std::vector<Index> all;
  for (const Index row : sample) {
    if (row >= held.end) {
      const auto chunk = std::ranges::partition_point(
          chunks, [&](const auto& one) { return one.place.end <= row; });
      held = chunk->place;
      matrix = data.source->read(chunk - chunks.begin(), Need::kAll).features;
    }
    features.clear();
    for (const std::int32_t column : matrix->columns_of(row - held.begin))
      features.push_back(map ? map(column) : column);
    std::ranges::sort(features);
    std::ranges::unique_copy(features, std::back_inserter(all));
  }
  if (ProcessGroup* sharers = sharers_of(data)) {
    const std::string joined =
        fmt::to_string(fmt::join(sharers->all_gather_texts(bytes_in(all)), ""));
    all.resize(joined.size() / sizeof(Index));
    std::ranges::copy(std::as_bytes(std::span(joined)),
                      std::as_writable_bytes(std::span(all)).begin());
  }
  std::ranges::for_each(all, visit);
  return std::ssize(sample);
}

/// The G-test of two samples against their having the same share of hits.
double g_statistic(Index hits_a, Index rows_a, Index hits_b, Index rows_b) {
  const auto likelihood = [](Index hits, Index rows) {
    const auto term = [&](Index count) {
      const auto real = static_cast<double>(count);
      return count == 0 ? 0 : real * std::log(real / static_cast<double>(rows));
    };
    return term(hits) + term(rows - hits);
  };
  return 2 * (likelihood(hits_a, rows_a) + likelihood(hits_b, rows_b) -
              likelihood(hits_a + hits_b, rows_a + rows_b));
}

/// How many of a sample of the data's rows have each landmark, when `map` places their columns.
Landmarks count_in(const DatasetInfo& data, const ColumnMap& map, Landmarks marks) {
  std::ranges::fill(marks.counts, 0);
  marks.rows = visit_sample(data, map, [&](Index feature) {
    const auto found = std::ranges::find(marks.features, feature);
    if (found != marks.features.end()) ++marks.counts[found - marks.features.begin()];
  });
  return marks;
}

double mismatch(const Landmarks& trained, const Landmarks& seen) {
  double total = 0;
  for (std::size_t i = 0; i < trained.counts.size(); ++i) {
    total += g_statistic(trained.counts[i], trained.rows, seen.counts[i], seen.rows);
  }
  return total;
}

bool is_far_worse(double one, double other) {
  return one > 3 * other && one - other > kBeyondChance;
}

Index bucket_of_index_0(const Schema& schema) {
  return hashed_column(std::uint64_t{0}, schema.features);
}

}  // namespace

// Under hashing they are the commonest features, and otherwise those least like their neighbours.
Landmarks find_landmarks(const DatasetInfo& data, const Schema& schema) {
  const bool hashes = encoding_of(schema).hashing != Hashing::kNone;
  if (!hashes && (!encoding_of(schema).index_base || encoding_of(schema).feature_ids)) return {};
  Array<std::uint16_t> padded(schema.features + 2);
  std::uint16_t* const counts = padded.data() + 1;
  std::vector<Index> present;
  Landmarks marks;
  marks.rows = visit_sample(data, feature_map(data, schema), [&](Index feature) {
    if (feature >= 0 && feature < schema.features && counts[feature]++ == 0)
      present.push_back(feature);
  });
  const auto rank_of = [&](Index j) {
    const int contrast = std::abs(counts[j] - counts[j - 1]) + std::abs(counts[j] - counts[j + 1]);
    return std::pair(hashes ? -counts[j] : -contrast, j);
  };
  std::vector<Index> best(std::min(present.size(), kLandmarksByCount));
  std::ranges::partial_sort_copy(present, best, {}, rank_of, rank_of);
  std::set<Index> chosen(best.begin(), best.end());
  if (hashes) {
    chosen.insert(bucket_of_index_0(schema));
  } else {
    chosen.insert({-1, 0, schema.features - 1, schema.features});
  }
  for (const Index feature : chosen) {
    marks.features.push_back(feature);
    marks.counts.push_back(counts[feature]);
  }
  return marks;
}

void require_same_numbering(const DatasetInfo& data, const Schema& schema) {
  const Encoding& model = encoding_of(schema);
  if (!data.encoding.source.guessed_base || !model.index_base || model.hashing != Hashing::kNone ||
      data.allows_unknown) {
    return;
  }
  const int guess = data.encoding.index_base.value_or(0);
  const int base = *model.index_base;
  const Landmarks& trained = model.landmarks;
  const auto mismatch_from = [&](int first_index) {
    const auto place = [=](std::int32_t column) { return Index{column} + guess - first_index; };
    return trained.empty() ? 0 : mismatch(trained, count_in(data, place, trained));
  };
  const double as_model = mismatch_from(base);
  const double otherwise = mismatch_from(1 - base);
  if (is_far_worse(otherwise, as_model)) return;

  // Where the landmarks do not decide, the file's first or last index may.
  const Index features = trained.empty() ? schema.features : trained.features.back();
  std::string sign;
  if (is_far_worse(as_model, otherwise)) {
    sign = "its common features lie one column from the training file's";
  } else if (base == 1 && guess == 0 && data.nonzeros > 0) {
    sign = "it has index 0";
  } else if (base == 0 && guess == 1 && data.columns == features) {
    sign = "it lacks index 0, and its largest is one past the model's";
  } else {
    return;
  }
  refuse_file(data.file,
              "its indices seem to count from {0}, since {2}, but the model's count from {1}. Give "
              "--index-base {0} if they do, and otherwise --allow-unknown.",
              1 - base, base, sign);
}

void require_same_hashed_ids(const DatasetInfo& data, const Schema& schema) {
  const Landmarks& trained = encoding_of(schema).landmarks;
  if (encoding_of(schema).hashing == Hashing::kNone || trained.empty() || data.allows_unknown)
    return;
  const Landmarks seen = count_in(data, feature_map(data, schema), trained);
  const auto mean_hits = [](const Landmarks& marks) {
    Index hits = 0;
    for (const Index count : marks.counts) hits += count;
    return static_cast<double>(hits) / static_cast<double>(marks.rows);
  };
  if (mean_hits(seen) < mean_hits(trained) / 5 && mismatch(trained, seen) > 3 * kBeyondChance) {
    refuse_file(data.file,
                "it hardly has the features that were commonest in training, so its ids or indices "
                "are not those that the model hashed. Write them as in the training data, or give "
                "--allow-unknown.");
  }
  const auto zero = std::ranges::find(trained.features, bucket_of_index_0(schema));
  if (!data.encoding.source.is_libsvm || zero == trained.features.end()) return;
  const Index then = trained.counts[zero - trained.features.begin()];
  const Index now = seen.counts[zero - trained.features.begin()];
  if (std::min(then, now) > 0 || g_statistic(then, trained.rows, now, seen.rows) < kBeyondChance) {
    return;
  }
  refuse_file(
      data.file,
      "index 0 is common in {}, and absent from {}, so the two seem to be one column apart. "
      "Number it as the training data, or give --allow-unknown.",
      now > 0 ? "it" : "the training data", now > 0 ? "the training data" : "it");
}

}  // namespace sparsetrain
