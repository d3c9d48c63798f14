// Times the predictor on one thread, and prints JSON. A model whose outputs are its features is
// asked for its 20 best unseen items, and any other for its scores.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "dataset/dataset_info.hpp"
#include "sparsetrain/predictor.hpp"

namespace sparsetrain::serving_benchmark {
namespace {

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Service {
  Service(const std::string& path, bool map) : predictor(Predictor::open(path, {.map = map})) {}

  void answer(const SparseRow& row) {
    if (scores.empty()) {
      predictor.top_k(row, best, workspace, {.exclude_seen = true});
    } else {
      predictor.scores(row, scores, workspace);
    }
  }

  Predictor predictor;
  Workspace workspace{predictor};
  std::vector<float> scores =
      std::vector<float>(predictor.ranks_its_features() ? 0 : predictor.outputs());
  std::array<Scored, 20> best;
};

void time_rows(const std::string& model, const std::string& data, Index count) {
  const Dataset rows = load_dataset(data);
  const SparseMatrix& matrix = *rows.contents().source->read(0, Need::kAll).features;
  Service service(model, false);
  std::vector<double> seconds(std::min(count, matrix.rows));
  std::vector<float> scores(seconds.size() * service.scores.size());
  for (Index i = 0; i < std::ssize(seconds); ++i) {
    const SparseRow row{matrix.columns_of(i), matrix.values_of(i)};
    seconds[i] = seconds_for([&] { service.answer(row); });
    std::ranges::copy(service.scores, scores.begin() + i * std::ssize(service.scores));
  }
  fmt::print("{{\"seconds\": {}, \"scores\": {}}}\n", seconds, scores);
}

/// In turns, since an exact scan would empty the caches that a service's index lives in.
void time_index(const std::string& model, const std::string& data) {
  const Dataset rows = load_dataset(data);
  const SparseMatrix& matrix = *rows.contents().source->read(0, Need::kAll).features;
  const Predictor predictor = Predictor::open(model, {.index = true});
  Workspace workspace(predictor);
  std::array<double, 2> seconds{};
  std::array<std::vector<std::int32_t>, 2> items;
  constexpr Index kTurn = 100;
  for (Index first = 0; first < matrix.rows; first += kTurn) {
    for (const bool approximate : {false, true}) {
      for (Index i = first; i < std::min(first + kTurn, matrix.rows); ++i) {
        std::array<Scored, 20> best;
        seconds[approximate] += seconds_for([&] {
          predictor.top_k({matrix.columns_of(i), matrix.values_of(i)}, best, workspace,
                          {.approximate = approximate});
        });
        for (const Scored scored : best) items[approximate].push_back(scored.item);
      }
    }
  }
  fmt::print("{{\"seconds\": {}, \"items\": {}}}\n", seconds, items);
}

/// The model's last `kOwn` columns are a candidate's, and the others its user's.
void time_candidates(const std::string& model, Index count) {
  constexpr Index kOwn = 4;
  const Predictor predictor = Predictor::open(model);
  Workspace workspace(predictor);
  const Index shared = predictor.fields() - kOwn;
  const std::array<std::string, 5> values{"v0", "v1", "v2", "v3", "v4"};
  std::vector<Field> row(predictor.fields());
  std::vector<Field> candidates(count * kOwn);
  for (Index i = 0; i < predictor.fields(); ++i) row[i] = {predictor.field_name(i), values[i % 5]};
  for (Index i = 0; i < count * kOwn; ++i)
    candidates[i] = {predictor.field_name(shared + i % kOwn), values[i * i / 7 % 5]};
  std::vector<float> together(count);
  std::vector<float> apart(count);
  std::array<std::vector<double>, 2> seconds;
  for (int round = 0; round < 51; ++round) {
    seconds[0].push_back(seconds_for([&] {
      for (Index i = 0; i < count; ++i) {
        std::copy_n(&candidates[i * kOwn], kOwn, &row[shared]);
        predictor.scores(predictor.encode(row, workspace), {&apart[i], 1}, workspace);
      }
    }));
    seconds[1].push_back(seconds_for([&] {
      predictor.score_candidates(std::span(row).first(shared), candidates, count, together,
                                 workspace);
    }));
  }
  fmt::print("{{\"seconds\": {}, \"scores\": [{}, {}]}}\n", seconds, apart, together);
}

/// The row has as many features as one of the click workload, from anywhere in the table.
void time_first_answer(const std::string& model, bool map) {
  std::unique_ptr<Service> service;
  const double opening = seconds_for([&] { service = std::make_unique<Service>(model, map); });
  std::random_device random;
  std::vector<std::int32_t> columns(39);
  for (std::int32_t& column : columns)
    column = static_cast<std::int32_t>(random() % service->predictor.features());
  const double answering = seconds_for([&] { service->answer({columns}); });
  fmt::print("{{\"opening\": {}, \"answering\": {}}}\n", opening, answering);
}

/// The C library's search is tuned to the processor, and reads each byte once.
void time_reading(Index bytes, Index count) {
  Array<char> memory(bytes);
  std::ranges::fill(memory, 1);
  std::vector<double> seconds(count);
  for (double& taken : seconds) {
    taken = seconds_for([&] {
      if (std::memchr(memory.data(), 0, bytes) != nullptr)
        throw std::logic_error("Memory changed.");
    });
  }
  fmt::print("{{\"seconds\": {}}}\n", seconds);
}

void run(const std::vector<std::string>& words) {
  const auto is = [&](const char* verb, std::size_t count) {
    return words.size() == 1 + count && words[0] == verb;
  };
  if (is("rows", 3)) return time_rows(words[1], words[2], std::stoll(words[3]));
  if (is("index", 2)) return time_index(words[1], words[2]);
  if (is("candidates", 2)) return time_candidates(words[1], std::stoll(words[2]));
  if (is("map", 1) || is("copy", 1)) return time_first_answer(words[1], is("map", 1));
  if (is("read", 2)) return time_reading(std::stoll(words[1]), std::stoll(words[2]));
  throw std::invalid_argument(
      "Usage: serving_benchmark rows MODEL DATA COUNT | map MODEL | copy MODEL | read BYTES COUNT "
      "| index MODEL DATA | candidates MODEL COUNT");
}

}  // namespace
}  // namespace sparsetrain::serving_benchmark

int main(int argc, char** argv) try {
  sparsetrain::serving_benchmark::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
