#include "dataset/window.hpp"

#include <algorithm>

#include "sparse/row_order.hpp"

namespace sparsetrain {
namespace {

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

void Window::Matrix::pad_to(Index rows) {
  while (offsets_.size() <= rows) offsets_.push_back(indices_.size());
}

const SparseMatrix* Window::Matrix::finish() {
  view_ = {offsets_.size() - 1, view_.columns, Array<Index>::borrowed(contents_of(offsets_)),
           Array<std::int32_t>::borrowed(contents_of(indices_)),
           Array<float>::borrowed(contents_of(values_))};
  return view_.rows > 0 ? &view_ : nullptr;
}

void Window::clear() {
  for (Matrix* matrix : {&features_, &targets_, &seen_, &missed_}) matrix->clear();
  weights_.truncate(0);
  row_scales_.truncate(0);
}

void Window::append_features(const Rows& rows) {
  features_.append(*rows.examples.features, rows.order);
}

void Window::append_others(const Rows& rows) {
  const Examples& examples = rows.examples;
  if (rows.missed != nullptr) {
    missed_.pad_to(targets_.rows());
    missed_.append(*rows.missed, rows.order);
  }
  if (examples.targets != nullptr) targets_.append(*examples.targets, rows.order);
  if (rows.seen != nullptr) seen_.append(*rows.seen, rows.order);
  append_chosen(weights_, examples.weights, rows.order);
  append_chosen(row_scales_, examples.row_scales, rows.order);
}

void Window::order_rows(Index count, std::optional<std::uint64_t> key) {
  order_ = all_rows(count);
  if (key) shuffle_rows(order_, *key);
}

Rows Window::finish() {
  const SparseMatrix* features = features_.finish();
  if (missed_.rows() > 0) missed_.pad_to(features->rows);
  return {{features, targets_.finish(), contents_of(weights_), contents_of(row_scales_),
           next_identity(), next_identity()},
          order_,
          seen_.finish(),
          missed_.finish()};
}

Rows Window::shuffled(Rows rows, std::uint64_t key) {
  order_.reserve(rows.count());
  std::ranges::copy(rows.order, order_.begin());
  const std::span order(order_.data(), rows.order.size());
  shuffle_rows(order, key);
  rows.order = order;
  return rows;
}

}  // namespace sparsetrain
