#include "engine/undo_log.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace sparsetrain {

UndoLog::UndoLog(Backend& backend, const ReplicaMemory& memory, const Network& network,
                 const TrainConfig& training)
    : backend_(backend), memory_(memory), training_(training) {
  for (const Tensor& tensor : training.state_tensors(network)) {
    if (!training.has_idle_rows(tensor)) {
      whole_tensors_.push_back(tensor);
      continue;
    }
    IdleRows& rows = tensor.is_table() ? inputs_ : outputs_;
    rows.tensors.push_back(tensor);
    rows.is_copied.resize(memory.table_of(tensor).rows);
  }
}

void UndoLog::start() {
  copies_.clear();
  changed_.clear();
  buffers_taken_ = 0;
  for (IdleRows* rows : {&inputs_, &outputs_}) {
    for (const std::int32_t slot : rows->copied) rows->is_copied[slot] = false;
    rows->copied.clear();
  }
  const StepState state = backend_.load(memory_.view().state);
  counters_ = state;
  open_records_.resize(state.history == nullptr ? 0 : std::min(state.steps_done, state.window));
  if (!open_records_.empty()) backend_.download(first_open_record(state), open_records());
  for (const Tensor& tensor : whole_tensors_) {
    changed_.push_back({tensor, {memory_.table_of(tensor)}});
    copy(changed_.back().second);
  }
}

void UndoLog::before_pass(const Batches& batches) {
  if (!inputs_.tensors.empty()) {
    const Ownership ownership = memory_.view().table().ownership;
    const std::size_t first = inputs_.copied.size();
    for (const std::int32_t row : batches.order) {
      for (const std::int32_t column : batches.examples.features->columns_of(row)) {
        if (ownership.owns(column)) note(inputs_, ownership.slot(column));
      }
    }
    copy_from(inputs_, first);
  }
  const std::size_t first = outputs_.copied.size();
  for (const Entry candidate : batches.candidates) {
    if (candidate.index >= 0) note(outputs_, candidate.index);
  }
  copy_from(outputs_, first);
}

// A gradient whose square overflows leaves an infinite second moment beside finite weights. With
// no second moments, it is a weight's own square that overflows next.
std::optional<Tensor> UndoLog::find_overflow() const {
  for (auto [tensor, rows] : changed_) {
    const bool has_squares = tensor.is_trained() && training_.has_second_moments();
    const Slot squares = training_.has_row_moments(tensor) ? Slot::kRowMoment : Slot::kSecondMoment;
    if (tensor.slot != (has_squares ? squares : Slot::kRaw)) continue;
    rows.table.penalty = has_squares || !tensor.is_trained() ? Penalty{.l1 = 1} : Penalty{.l2 = 1};
    if (!(backend_.penalty(rows) <= std::numeric_limits<float>::max())) {
      return tensor.in(Slot::kValue);
    }
  }
  return std::nullopt;
}

void UndoLog::roll_back() {
  StepState* const on_device = memory_.view().state;
  for (const Copy& copy : copies_) backend_.copy_rows(copy.backup, on_device, copy.original);
  StepState state = backend_.load(on_device);
  static_cast<StepCounters&>(state) = counters_;
  if (!open_records_.empty()) backend_.upload(open_records(), first_open_record(state));
  backend_.store(state, on_device);
}

void UndoLog::note(IdleRows& rows, std::int32_t slot) {
  if (rows.is_copied[slot]) return;
  rows.copied.push_back(slot);
  rows.is_copied[slot] = true;
}

void UndoLog::copy_from(const IdleRows& rows, std::size_t first) {
  const std::span slots = std::span(rows.copied).subspan(first);
  if (slots.empty()) return;
  auto* on_device = take<std::int32_t>(std::ssize(slots));
  backend_.upload(std::as_bytes(slots), on_device);
  for (const Tensor& tensor : rows.tensors) {
    ChosenRows chosen{memory_.table_of(tensor), std::ssize(slots), 0, on_device};
    changed_.push_back({tensor, chosen});
    // An idle row's moments lie right after its weights, so one pass copies all of them.
    chosen.table.width = chosen.table.stride;
    if (tensor.slot != Slot::kFirstMoment && tensor.slot != Slot::kSecondMoment) copy(chosen);
  }
}

void UndoLog::copy(const ChosenRows& original) {
  const Index width = original.table.width;
  const ChosenRows backup{{.weights = take<float>(original.count * width),
                           .rows = original.count,
                           .width = width,
                           .stride = width}};
  backend_.copy_rows(original, memory_.view().state, backup);
  copies_.push_back({original, backup});
}

// Sizes are rounded up by as much as an eighth, so that slightly larger batches allocate nothing.
template <class T>
T* UndoLog::take(Index count) {
  if (buffers_taken_ == buffers_.size()) buffers_.emplace_back();
  const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(count / 8 + 1)));
  return buffers_[buffers_taken_++].reserve<T>(backend_, round_up(count, step));
}

std::span<std::byte> UndoLog::open_records() {
  return std::as_writable_bytes(std::span(open_records_));
}

StepRecord* UndoLog::first_open_record(const StepState& state) const {
  return state.history + state.steps_done + 1 - open_records_.size();
}

}  // namespace sparsetrain
