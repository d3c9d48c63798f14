#include "serve/item_index.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/bytes.hpp"
#include "base/machine.hpp"
#include "base/thread_pool.hpp"
#include "kernels/serve/kernels.hpp"
#include "model/description.hpp"

// hnswlib's header defines these in the global namespace, where a program's own copy would meet
// them. Some versions leave one of them unused.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
// NOLINTBEGIN(readability-identifier-naming)
#define hnswlib sparsetrain_hnswlib
#define cpuid sparsetrain_cpuid
#define xgetbv sparsetrain_xgetbv
#define AVXCapable sparsetrain_has_avx
#define AVX512Capable sparsetrain_has_avx512
// NOLINTEND(readability-identifier-naming)
#include <hnswlib/hnswlib.h>
#pragma GCC diagnostic pop

namespace sparsetrain::serve {
namespace {

constexpr int kIndexVersion = 1;
constexpr Index kLinks = 16;  ///< of a node on each upper level, and half of those on the lowest
constexpr Index kBreadthToBuild = 100;
constexpr Index kLowestList = 1 + 2 * kLinks;  // A list is a count and then its room for nodes.
constexpr Index kUpperList = 1 + kLinks;

/// What comes before a vector's bytes.
struct CodeHead {
  float scale;
  float bias;
};

class ByteSpace final : public hnswlib::SpaceInterface<float> {
 public:
  explicit ByteSpace(Index width) : bytes_(round_up(width, 16)) {}

  std::size_t get_data_size() override { return code_size(); }
  hnswlib::DISTFUNC<float> get_dist_func() override { return distance; }
  void* get_dist_func_param() override { return this; }

  std::vector<std::int8_t> code_of(std::span<const float> weights, float bias) const {
    float largest = 0;
    for (const float weight : weights) largest = std::max(largest, std::abs(weight));
    const CodeHead head{std::max(largest / 127, 1e-30F), bias};
    std::vector<std::int8_t> code(code_size());
    std::memcpy(code.data(), &head, sizeof head);
    std::ranges::transform(weights, &code[sizeof head], [&](float weight) {
      return static_cast<std::int8_t>(weight / head.scale + std::copysign(0.5F, weight));
    });
    return code;
  }

 private:
  // hnswlib keeps an 8-byte label after a node's odd number of links and its code.
  std::size_t code_size() const { return sizeof(CodeHead) + bytes_ + sizeof(std::uint32_t); }

  static float distance(const void* a, const void* b, const void* space) {
    const auto& self = *static_cast<const ByteSpace*>(space);
    CodeHead first{};
    CodeHead second{};
    std::memcpy(&first, a, sizeof first);
    std::memcpy(&second, b, sizeof second);
    const std::int32_t product =
        self.product_(static_cast<const std::int8_t*>(a) + sizeof first,
                      static_cast<const std::int8_t*>(b) + sizeof second, self.bytes_);
    return -(first.scale * second.scale * static_cast<float>(product) + first.bias * second.bias);
  }

  Index bytes_;
  decltype(Kernels::byte_product) product_ = best_kernels().byte_product;
};

/// The graph as its file has it. Nodes are numbered in the order in which they were added.
struct StoredGraph {
  std::vector<std::uint32_t> items;   ///< [nodes]
  std::vector<std::uint32_t> levels;  ///< [nodes] the highest that each is on
  std::vector<std::uint32_t> lowest;  ///< [nodes, kLowestList]
  std::vector<std::uint32_t> upper;   ///< [sum of the levels, kUpperList]

  auto tensors() {
    return std::array{std::pair("items", &items), std::pair("levels", &levels),
                      std::pair("lowest_links", &lowest), std::pair("upper_links", &upper)};
  }

  std::string checksum() const {
    return Checksum().add(items).add(levels).add(lowest).add(upper).text();
  }

  /// Whether a search can follow every link.
  bool is_possible(Index nodes, Index entry) const {
    const auto holds = [&](const std::uint32_t* list, Index room, std::uint32_t level) {
      return list[0] < room &&
             std::all_of(
                 list + 1, list + 1 + list[0],
                 [&](std::uint32_t node) { return node < nodes && levels[node] >= level; });
    };
    if (std::ssize(items) != nodes || std::ssize(levels) != nodes ||
        std::ssize(lowest) != nodes * kLowestList || entry < 0 || entry >= nodes)
      return false;
    std::vector<bool> is_listed(nodes);
    Index next = 0;
    for (Index node = 0; node < nodes; ++node) {
      if (items[node] >= nodes || is_listed[items[node]] ||
          !holds(&lowest[node * kLowestList], kLowestList, 0))
        return false;
      is_listed[items[node]] = true;
      for (std::uint32_t level = 1; level <= levels[node]; ++level, next += kUpperList) {
        if (next + kUpperList > std::ssize(upper) || !holds(&upper[next], kUpperList, level))
          return false;
      }
    }
    return true;
  }
};

}  // namespace

struct ItemIndex::Graph {
  // Inlining drops hnswlib's warning about too many links, and so the library's use of std::cerr.
  [[gnu::flatten]] explicit Graph(const ItemVectors& items)
      : space(checked_width(items)), nodes(&space, items.count, kLinks, kBreadthToBuild) {
    prefer_huge_pages(nodes.data_level0_memory_,
                      items.count * static_cast<Index>(nodes.size_data_per_element_));
    nodes.setEf(1);
    std::vector<float> vector(items.width + 1);
    for (Index item = 0; item < items.count; ++item) {
      items.read(item, vector);
      mean_bias += vector.back() / static_cast<double>(items.count);
    }
  }

  static Index checked_width(const ItemVectors& items) {
    require_memory(static_cast<double>(items.count) * static_cast<double>(items.width + 400),
                   "the index", "Use a machine with more memory, or exact rankings.");
    return items.width;
  }

  std::vector<std::int8_t> code_of(const ItemVectors& items, Index item) const {
    std::vector<float> vector(items.width + 1);
    items.read(item, vector);
    return space.code_of(std::span(vector).first(items.width),
                         static_cast<float>(vector.back() - mean_bias));
  }

  StoredGraph stored() const {
    StoredGraph graph;
    for (hnswlib::tableint node = 0; node < nodes.cur_element_count; ++node) {
      graph.items.push_back(static_cast<std::uint32_t>(nodes.getExternalLabel(node)));
      graph.levels.push_back(nodes.element_levels_[node]);
      for (int level = 0; level <= nodes.element_levels_[node]; ++level) {
        const std::uint32_t* list = nodes.get_linklist_at_level(node, level);
        std::vector<std::uint32_t>& lists = level == 0 ? graph.lowest : graph.upper;
        lists.insert(lists.end(), list, list + (level == 0 ? kLowestList : kUpperList));
      }
    }
    return graph;
  }

  // hnswlib's own files cannot be saved atomically, and it follows their links unchecked.
  void restore(const StoredGraph& graph, Index entry, const ItemVectors& items) {
    const std::uint32_t* upper = graph.upper.data();
    for (hnswlib::tableint node = 0; node < graph.items.size(); ++node) {
      std::copy_n(&graph.lowest[node * kLowestList], kLowestList, nodes.get_linklist0(node));
      std::ranges::copy(code_of(items, graph.items[node]), nodes.getDataByInternalId(node));
      nodes.setExternalLabel(node, graph.items[node]);
      const Index words = graph.levels[node] * kUpperList;
      if (words > 0) {
        nodes.linkLists_[node] = static_cast<char*>(std::malloc(bytes_of<std::uint32_t>(words)));
        if (nodes.linkLists_[node] == nullptr) throw std::bad_alloc();
        std::copy_n(std::exchange(upper, upper + words), words, nodes.get_linklist(node, 1));
      }
      nodes.element_levels_[node] = static_cast<int>(graph.levels[node]);
      ++nodes.cur_element_count;
    }
    nodes.enterpoint_node_ = static_cast<hnswlib::tableint>(entry);
    nodes.maxlevel_ = nodes.element_levels_[entry];
  }

  void list_nodes() {
    node_of.resize(nodes.cur_element_count);
    for (hnswlib::tableint node = 0; node < node_of.size(); ++node)
      node_of[nodes.getExternalLabel(node)] = node;
  }

  /// Taking it off changes no ranking. Biases are mostly far below 0, and their products would link
  /// every item to the least popular ones.
  double mean_bias = 0;
  ByteSpace space;
  hnswlib::HierarchicalNSW<float> nodes;
  std::vector<hnswlib::tableint> node_of;  ///< each item
};

std::filesystem::path indexed_file(const std::filesystem::path& model) {
  std::error_code absent;
  if (!std::filesystem::is_symlink(model, absent) && !model.has_parent_path()) return model;
  const std::filesystem::path real = std::filesystem::canonical(model, absent);
  return absent ? model : real;
}

ItemIndex::ItemIndex(const ItemVectors& items, int threads,
                     const std::function<void(Index done)>& on_progress)
    : graph_(std::make_unique<Graph>(items)) {
  ThreadPool pool(threads);
  // Items with neighbouring ids are often alike, and a graph is better where they come mixed.
  Index stride = items.count * 618 / 1000 + 1;
  while (std::gcd(stride, items.count) != 1) ++stride;
  const auto add = [&](Index i) {
    const Index item = i * stride % items.count;
    graph_->nodes.addPoint(graph_->code_of(items, item).data(), item);
  };
  add(0);
  constexpr Index kBetweenReports = 1 << 14;
  for (Index first = 1; first < items.count; first += kBetweenReports) {
    const Index count = std::min(kBetweenReports, items.count - first);
    pool.run_fallible(count, [&](Index i) { add(first + i); });
    if (on_progress) on_progress(first + count);
  }
  graph_->list_nodes();
}

ItemIndex::ItemIndex(const std::string& model, const std::string& checksum,
                     const ItemVectors& items) {
  const std::string path = index_beside(model);
  const std::string remedy = "Build it with: sparsetrain index --model " + model;
  if (std::error_code absent; !std::filesystem::exists(path, absent))
    refuse_file(model, "it has no index beside it. {}", remedy);
  const TensorFile file(path);
  if (!file.header().metadata.contains(kIndexKey))
    refuse_file(path, "this is no index. {}", remedy);
  std::string model_checksum;
  std::string graph_checksum;
  Index entry = 0;
  read_description(path, file.header().metadata.at(kIndexKey), kIndexVersion,
                   [&](const nlohmann::json& fields) {
                     model_checksum = fields.at("model_checksum");
                     graph_checksum = fields.at("checksum");
                     entry = fields.at("entry");
                     breadth_ = fields.at("breadth");
                   });
  if (model_checksum != checksum) refuse_file(path, "it was built for another model. {}", remedy);
  StoredGraph graph;
  for (const auto& [name, words] : graph.tensors()) {
    words->resize(file.entry(name).bytes / sizeof(std::uint32_t));
    file.read(name, 0, std::as_writable_bytes(std::span(*words)));
  }
  if (graph.checksum() != graph_checksum || !graph.is_possible(items.count, entry) ||
      breadth_ < 1 || breadth_ > 4 * items.count)
    refuse_file(path, "it is damaged. {}", remedy);
  graph_ = std::make_unique<Graph>(items);
  graph_->restore(graph, entry, items);
  graph_->list_nodes();
}

ItemIndex::~ItemIndex() = default;

void ItemIndex::write(const ByteWriter& to, const std::string& checksum) const {
  StoredGraph graph = graph_->stored();
  SafetensorsHeader header;
  header.metadata[kIndexKey] = nlohmann::json{
      {"format_version", kIndexVersion},
      {"model_checksum", checksum},
      {"checksum", graph.checksum()},
      {"entry", graph_->nodes.enterpoint_node_},
      {"breadth", breadth_}}.dump();
  for (const auto& [name, words] : graph.tensors())
    header.append(name, "U32", {std::ssize(*words)}, bytes_of<std::uint32_t>(std::ssize(*words)));
  to(header.bytes());
  for (const auto& [name, words] : graph.tensors()) to(bytes_in(*words));
}

// A search climbs towards one of a user's tastes and stays there. So further ones start from the
// items of the history that are least like the best of what has been found.
std::span<std::int32_t> ItemIndex::search(std::span<const float> query,
                                          std::span<const Entry> history,
                                          std::span<std::int32_t> found) const {
  constexpr int kMostRestarts = 3;
  constexpr Index kMostStarts = 32;
  constexpr float kEnoughLikeness = 0.5F;
  const auto& nodes = graph_->nodes;
  const std::vector<std::int8_t> code = graph_->space.code_of(query, 1);
  const auto vector_of = [&](std::size_t item) {
    return nodes.getDataByInternalId(graph_->node_of[item]);
  };
  const auto product = [&](const void* a, const void* b) {
    return -nodes.fstdistfunc_(a, b, nodes.dist_func_param_);
  };

  struct Start {
    std::int32_t item;
    float with_query;
    float likeness =
        -1;  ///< its largest product with a search's best item, over that with the query
  };
  std::vector<Start> starts;
  const Index stride = divide_up(std::ssize(history), kMostStarts);
  for (Index i = 0; i < std::ssize(history); i += stride) {
    const float with_query = product(vector_of(history[i].index), code.data());
    if (with_query > 0) starts.push_back({history[i].index, with_query});
  }

  std::vector<std::pair<float, std::size_t>> nearest;
  for (auto first = nodes.searchKnn(code.data(), found.size()); !first.empty(); first.pop())
    nearest.push_back(first.top());
  for (int restart = 0; restart < kMostRestarts && !starts.empty(); ++restart) {
    const char* const best = vector_of(nearest.back().second);
    for (Start& start : starts)
      start.likeness =
          std::max(start.likeness, product(vector_of(start.item), best) / start.with_query);
    Start& start = *std::ranges::min_element(starts, {}, &Start::likeness);
    if (start.likeness >= kEnoughLikeness) break;
    start.likeness = kEnoughLikeness;
    for (auto more =
             nodes.searchBaseLayerST<false>(graph_->node_of[start.item], code.data(), found.size());
         !more.empty(); more.pop())
      nearest.emplace_back(more.top().first, nodes.getExternalLabel(more.top().second));
  }
  std::ranges::sort(nearest);
  nearest.erase(std::unique(nearest.begin(), nearest.end()), nearest.end());
  found = found.first(std::min(found.size(), nearest.size()));
  for (std::size_t i = 0; i < found.size(); ++i)
    found[i] = static_cast<std::int32_t>(nearest[i].second);
  return found;
}

}  // namespace sparsetrain::serve
