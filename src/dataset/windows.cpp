#include "dataset/windows.hpp"

#include <algorithm>

#include "kernels/math/random_keys.hpp"
#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

Index last_start_up_to(const std::vector<Index>& starts, Index place) {
  return std::ranges::upper_bound(starts, place) - starts.begin() - 1;
}

void append_chosen(GrowingArray<float>& to, std::span<const float> from,
                   std::span<const std::int32_t> rows) {
  if (from.empty()) return;
  std::ranges::transform(rows, to.extend(std::ssize(rows)).begin(),
                         [from](std::int32_t row) { return from[row]; });
}

template <class T>
std::span<const T> contents_of(const GrowingArray<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

}  // namespace

WindowPlan::WindowPlan(const RowStream& stream, Index window_bytes, Index batch_size,
                       std::optional<std::uint64_t> key)
    : stream_(&stream), key_(key) {
  constexpr Index kMostBytes = Index{16} << 30;  // Its rows are numbered in 32 bits.
  for (std::int32_t chunk = 0; chunk < std::ssize(stream.chunks); ++chunk) {
    if (stream.chunks[chunk].rows > 0) chunks_.push_back(chunk);
  }
  if (key_) shuffle_rows(chunks_, subkey(*key_, 0));

  Index bytes = 0;
  for (const std::int32_t number : chunks_) {
    const RowStream::Chunk& chunk = stream.chunks[number];
    const Index start = window_starts_.back();
    const Index reached = chunk_starts_.back();
    const Index end = reached / batch_size * batch_size;
    if (bytes + chunk.bytes > std::min(window_bytes, kMostBytes) && end > start) {
      window_starts_.push_back(end);
      bytes = bytes / (reached - start) * (reached - end);
    }
    bytes += chunk.bytes;
    chunk_starts_.push_back(reached + chunk.rows);
  }
  if (!chunks_.empty()) window_starts_.push_back(chunk_starts_.back());
}

Index WindowPlan::window_holding(Index place) const {
  return last_start_up_to(window_starts_, place);
}

void WindowPlan::read(Index window, const Rows::Visit& visit) const {
  const Range wanted = places(window);
  for (Index i = last_start_up_to(chunk_starts_, wanted.begin); chunk_starts_[i] < wanted.end;
       ++i) {
    const Index begin = std::max(wanted.begin, chunk_starts_[i]);
    const Index end = std::min(wanted.end, chunk_starts_[i + 1]);
    stream_->read(chunks_[i], Need::kAll, [&](Rows rows) {
      rows.order = rows.order.subspan(begin - chunk_starts_[i], end - begin);
      visit(rows);
    });
  }
}

void WindowPlan::shuffle(Index window, std::span<std::int32_t> rows) const {
  if (key_) shuffle_rows(rows, subkey(*key_, window + 1));
}

void Window::Matrix::clear() {
  offsets_.truncate(0);
  offsets_.push_back(0);
  indices_.truncate(0);
  values_.truncate(0);
}

// Rows that follow one another are copied together.
void Window::Matrix::append(const SparseMatrix& matrix, std::span<const std::int32_t> rows) {
  view_.columns = matrix.columns;
  Index* ends = offsets_.extend(std::ssize(rows)).data();
  for (std::size_t i = 0; i < rows.size();) {
    const std::int32_t first = rows[i];
    const Index begin = matrix.offsets[first];
    std::int32_t next = first;
    for (; i < rows.size() && rows[i] == next; ++i) {
      *ends++ = indices_.size() + matrix.offsets[++next] - begin;
    }
    const Index count = matrix.offsets[next] - begin;
    indices_.append(std::span(matrix.indices).subspan(begin, count));
    values_.append(std::span(matrix.values).subspan(begin, count));
  }
}

const SparseMatrix* Window::Matrix::finish() {
  view_ = {offsets_.size() - 1, view_.columns, Array<Index>::borrowed(contents_of(offsets_)),
           Array<std::int32_t>::borrowed(contents_of(indices_)),
           Array<float>::borrowed(contents_of(values_))};
  return view_.rows > 0 ? &view_ : nullptr;
}

void Window::fill(const WindowPlan& plan, Index window) {
  for (Matrix* matrix : {&features_, &targets_, &seen_}) matrix->clear();
  weights_.truncate(0);
  row_scales_.truncate(0);
  plan.read(window, [&](const Rows& rows) {
    const Examples& examples = rows.examples;
    features_.append(*examples.features, rows.order);
    if (examples.targets != nullptr) targets_.append(*examples.targets, rows.order);
    if (rows.seen != nullptr) seen_.append(*rows.seen, rows.order);
    append_chosen(weights_, examples.weights, rows.order);
    append_chosen(row_scales_, examples.row_scales, rows.order);
  });
  order_ = all_rows(plan.places(window).size());
  plan.shuffle(window, order_);
  rows_ = {{features_.finish(), targets_.finish(), contents_of(weights_), contents_of(row_scales_)},
           order_,
           seen_.finish()};
}

const Rows& Windows::turn_to(Index window) {
  if (reading_.valid()) reading_.get();
  if (std::exchange(coming_, -1) != window) held_[window % 2].fill(plan_, window);
  if (const Index next = window + 1; next < plan_.count()) {
    reading_ = std::async(std::launch::async, [this, next] { held_[next % 2].fill(plan_, next); });
    coming_ = next;
  }
  return held_[window % 2].rows();
}

}  // namespace sparsetrain
