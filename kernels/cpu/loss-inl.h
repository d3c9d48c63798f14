// Probabilities, losses and the last layer's deltas. Part of kernels.cpp.

/// Some columns of one row of the last layer.
struct LossRow {
  const float* logits;
  Index first;
  Index width;
  Index outputs;
  std::span<const Entry> targets;  ///< those among these columns
  float delta_scale;
  float* deltas;  ///< may be null, or `logits`

  Index place_of(const Entry& target) const { return target.index - first; }
};

/// `whole` is null where the columns are all that the row has.
LossStats softmax_loss(const Objective& objective, const LossRow& row,
                       std::span<const Entry> all_targets, const SoftmaxPart* whole) {
  const float largest = whole != nullptr ? whole->largest : largest_of(row.logits, row.width);
  const float kept = 1 - objective.smoothing;
  const float floor = objective.target_floor(row.outputs);
  float mass = objective.smoothing;
  Entry label{-1, -INFINITY};
  for (const Entry& target : all_targets) {
    mass += kept * target.value;
    if (target.value > label.value) label = target;
  }
  float shortfall = 0;
  for (const Entry& target : row.targets)
    shortfall += kept * target.value * (largest - row.logits[row.place_of(target)]);
  if (floor > 0) {
    Total gaps;
    for_each_vector(row.width, [&](auto d, Index i) SPARSETRAIN_LANES {
      gaps.add(d, hn::Set(d, largest) - hn::LoadU(d, row.logits + i));
    });
    shortfall += floor * gaps.get();
  }
  const bool correct = whole != nullptr ? whole->column == label.index
                                        : label.index >= 0 && row.logits[label.index] == largest &&
                                              largest_of(row.logits, label.index) < largest;

  const float own_total = exponentiate(row.logits, row.width, largest, row.deltas);
  const float total = whole != nullptr ? whole->total : own_total;
  if (row.deltas != nullptr) {
    scale_and_shift(row.deltas, row.width, row.delta_scale * mass / total,
                    -row.delta_scale * floor);
    for (const Entry& target : row.targets)
      row.deltas[row.place_of(target)] -= row.delta_scale * kept * target.value;
  }
  if (row.first > 0) return {.loss = shortfall};
  return {.loss = softmax_cross_entropy(mass, shortfall, total), .correct = correct ? 1 : 0};
}

void extend_softmaxes(Index rows, const float* logits, Range columns, SoftmaxPart* parts) {
  const Index width = columns.size();
  for (Index row = 0; row < rows; ++row, logits += width) {
    SoftmaxPart part{largest_of(logits, width)};
    part.total = exponentiate(logits, width, part.largest, nullptr);
    if (part.largest > parts[row].largest) {
      part.column = static_cast<std::int32_t>(
          columns.begin + (std::find(logits, logits + width, part.largest) - logits));
    }
    parts[row].extend(part);
  }
}

/// The sum of log(1 + x) over at most kBlockColumns values in [0, 1], with one logarithm for each
/// lane. A lane keeps its product less 1, so that small values are not rounded away.
class LogTotal {
 public:
  HWY_INLINE LogTotal() : excess_(hn::Zero(Full())) {}

  template <class D>
  HWY_INLINE void add(D d, hn::Vec<D> x) {
    constexpr Index kMostDoublings = 64;
    if constexpr (hn::MaxLanes(D()) == kLanes && kBlockColumns / kLanes <= kMostDoublings) {
      excess_ = hn::MulAdd(excess_, x, excess_ + x);
    } else {
      logs_.add(d, log1p_of_share(x));
    }
  }

  HWY_INLINE float get() const {
    return hn::GetLane(hn::SumOfLanes(Full(), hn::Log1p(Full(), excess_))) + logs_.get();
  }

 private:
  Vector excess_;
  Total logs_;
};

/// For any other loss. `dense` is kBlockColumns zeros, which hold a run of the targets meanwhile.
template <bool kRegression>
LossStats separate_losses(Objective objective, const LossRow& row, float* dense) {
  const float share = objective.output_share(row.outputs);
  const float floor = objective.target_floor(row.outputs);
  const float delta_scale = row.delta_scale * share;
  const bool positive = !row.targets.empty() && row.targets.front().value > 0.5F;
  LossStats stats{.correct = !kRegression && row.outputs == 1 &&
                             (row.logits[0] + objective.logit_offset > 0) == positive};
  auto next = row.targets.begin();
  for (Index first = 0; first < row.width; first += kBlockColumns) {
    const Index count = std::min(kBlockColumns, row.width - first);
    auto begin = next;
    for (; next != row.targets.end() && row.place_of(*next) < first + count; ++next) {
      dense[row.place_of(*next) - first] = next->value * (1 - objective.smoothing);
    }
    Total loss;
    LogTotal logs;
    Total squares;
    Total sizes;
    const float* logits = row.logits + first;
    float* const deltas = row.deltas;
    // Two loops, since short chains of dependent work overlap better than long ones.
    float tails[kBlockColumns];
    for_each_vector(kRegression ? 0 : count, [&](auto d, Index i) SPARSETRAIN_LANES {
      hn::StoreU(sigmoid_tail(hn::LoadU(d, logits + i) + hn::Set(d, objective.logit_offset)), d,
                 tails + i);
    });
    for_each_vector(count, [&](auto d, Index i) SPARSETRAIN_LANES {
      const auto logit = hn::LoadU(d, logits + i);
      const auto target = hn::LoadU(d, dense + i) + hn::Set(d, floor);
      auto slope = logit;
      if constexpr (kRegression) {
        loss.add(d, output_loss(objective, logit, target, slope));
        squares.add(d, (logit - target) * (logit - target));
        sizes.add(d, Abs(logit - target));
      } else {
        const auto tail = hn::LoadU(d, tails + i);
        loss.add(d, sigmoid_hinge(logit + hn::Set(d, objective.logit_offset), tail, target, slope));
        logs.add(d, tail);
      }
      if (deltas != nullptr) hn::StoreU(slope * hn::Set(d, delta_scale), d, deltas + first + i);
    });
    for (; begin != next; ++begin) dense[row.place_of(*begin) - first] = 0;
    stats.loss += share * (loss.get() + (kRegression ? 0 : logs.get()));
    if constexpr (kRegression) {
      stats.squared_error += share * squares.get();
      stats.absolute_error += share * sizes.get();
    }
  }
  return stats;
}

LossStats stated_losses(const Objective& objective, const LossRow& row) {
  LossStats stats{.stated_cells = std::ssize(row.targets)};
  float* cleared = row.deltas;
  for (const Entry& target : row.targets) {
    const Index place = row.place_of(target);
    const float error = row.logits[place] - target.value;
    float slope = 0;
    stats.loss += scalar::output_loss(objective, row.logits[place], target.value, slope);
    stats.squared_error += error * error;
    stats.absolute_error += std::abs(error);
    if (row.deltas == nullptr) continue;
    std::fill(cleared, row.deltas + place, 0.0F);
    row.deltas[place] = row.delta_scale * slope;
    cleared = row.deltas + place + 1;
  }
  if (row.deltas != nullptr) std::fill(cleared, row.deltas + row.width, 0.0F);
  return stats;
}

void losses(Range rows, const Logits& logits) {
  const Objective& objective = logits.objective;
  float dense[kBlockColumns] = {};
  for (Index i = rows.begin; i < rows.end; ++i) {
    const std::span targets(logits.targets.entries + logits.targets.starts[i],
                            logits.targets.entries + logits.targets.starts[i + 1]);
    const auto from = [&](Index column) {
      return std::ranges::lower_bound(targets, column, {}, &Entry::index);
    };
    const LossRow row{
        logits.values + i * logits.width,
        logits.first_column,
        logits.width,
        logits.outputs,
        logits.width == logits.outputs
            ? targets
            : std::span(from(logits.first_column), from(logits.first_column + logits.width)),
        logits.delta_scale * logits.weights[i],
        logits.deltas == nullptr ? nullptr : logits.deltas + i * logits.width};
    const SoftmaxPart* whole = logits.softmaxes == nullptr ? nullptr : logits.softmaxes + i;
    LossStats stats = objective.is_softmax()      ? softmax_loss(objective, row, targets, whole)
                      : objective.stated_only     ? stated_losses(objective, row)
                      : objective.is_regression() ? separate_losses<true>(objective, row, dense)
                                                  : separate_losses<false>(objective, row, dense);
    stats.rows = logits.first_column == 0 ? 1 : 0;
    stats.loss *= logits.weights[i];
    logits.row_stats[i] = stats;
  }
}

void probabilities(Range rows, float* values, Index width, Objective objective) {
  if (objective.is_regression()) return;
  for (Index i = rows.begin; i < rows.end; ++i) {
    float* row = values + i * width;
    if (objective.is_softmax()) {
      scale_and_shift(row, width, 1 / exponentiate(row, width, largest_of(row, width), row), 0);
      continue;
    }
    for_each_vector(width, [=](auto d, Index j) SPARSETRAIN_LANES {
      hn::StoreU(sigmoid(hn::LoadU(d, row + j)), d, row + j);
    });
  }
}
