#include <limits>

#include "dataset/row_source.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

std::string checksum_of(const std::shared_ptr<const SparseMatrix>& matrix) {
  Checksum checksum;
  if (matrix) add_matrix(checksum, *matrix);
  return checksum.text();
}

class OneWindow final : public WindowPlan {
 public:
  OneWindow(const Rows& rows, std::optional<std::uint64_t> key) : rows_(rows), key_(key) {
    starts_.push_back(rows.count());
  }

  Rows read(Index /*window*/, Window& buffer) const override {
    return key_ ? buffer.shuffled(rows_, *key_) : rows_;
  }
  std::uint64_t key_of(Index /*window*/, std::uint64_t key) const override { return key; }

 private:
  Rows rows_;
  std::optional<std::uint64_t> key_;
};

class MemorySource final : public RowSource {
 public:
  explicit MemorySource(Chunk chunk) : chunk_(std::move(chunk)) {
    const Index all = chunk_.features->rows;
    chunks_ = {{{0, all}, chunk_.order ? chunk_.order->size() : all, 0}};
  }

  Chunk read(Index /*chunk*/, Need /*need*/) const override { return chunk_; }

  Source map(const Step& step) const override {
    Chunk result = step.apply(0, chunk_);
    if (step.observe) step.observe(result);
    return memory_source(std::move(result));
  }

  Source held_out() const override { return memory_source(*chunk_.held_out); }

  std::unique_ptr<WindowPlan> plan(WindowPlan::Use /*use*/, Index /*batch_size*/,
                                   std::optional<std::uint64_t> key) const override {
    return std::make_unique<OneWindow>(chunk_.rows(), key);
  }

  Index spare_bytes() const override { return std::numeric_limits<Index>::max(); }

  Fingerprints fingerprints() const override {
    return {checksum_of(chunk_.features), checksum_of(chunk_.targets),
            Checksum().add(chunk_.rows().examples.weights).text()};
  }

  void add_choice_of_rows(Checksum& checksum) const override { checksum.add(*chunk_.order); }

  // A change in what both sides share is then reported once, as one in the training data.
  void add_own_contents(Checksum& checksum, const RowSource& training) const override {
    const Chunk theirs = training.read(0, Need::kLabels);
    if (chunk_.features != theirs.features) {
      checksum.add(checksum_of(chunk_.features)).add(chunk_.rows().examples.weights);
    }
    if (chunk_.targets != theirs.targets) checksum.add(checksum_of(chunk_.targets));
  }

 private:
  Chunk chunk_;
};

}  // namespace

Source memory_source(Chunk chunk) { return std::make_shared<MemorySource>(std::move(chunk)); }

}  // namespace sparsetrain
