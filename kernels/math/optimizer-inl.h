// The optimizers as Keras defines them, and the closed form of their steps on an idle row. A moment
// that a table lacks is read as 0 and not stored. See rules-inl.h.

template <class V>
SPARSETRAIN_MATH void average_moments(const OptimizerParams& rule, V gradient, V& first,
                                      V& second) {
  first = MulAdd(splat<V>(rule.first_rate), gradient - first, first);
  second = MulAdd(splat<V>(rule.second_rate), gradient * gradient - second, second);
}

template <class V>
SPARSETRAIN_MATH void adam_step(const OptimizerParams& rule, V gradient, V& weight, V& first,
                                V& second) {
  average_moments(rule, gradient, first, second);
  weight = weight - splat<V>(rule.step_size) * first / (Sqrt(second) + splat<V>(rule.epsilon));
}

template <class V>
SPARSETRAIN_MATH V penalty_of(Penalty penalty, V weight) {
  return Abs(weight) * MulAdd(Abs(weight), splat<V>(penalty.l2), splat<V>(penalty.l1));
}

/// The gradient of the whole loss, from the back-propagated one.
template <class V>
SPARSETRAIN_MATH V whole_gradient(const OptimizerParams& rule, Penalty penalty, V gradient,
                                  V weight) {
  const V pull = MulAdd(weight, splat<V>(2 * penalty.l2), CopySign(splat<V>(penalty.l1), weight));
  return MulAdd(gradient, splat<V>(rule.unscale), IfThenElse(weight == splat<V>(0), weight, pull));
}

template <class V>
SPARSETRAIN_MATH void optimizer_step(const OptimizerParams& rule, Penalty penalty, V gradient,
                                     V& weight, V& first, V& second) {
  if (rule.skips) return;
  gradient = whole_gradient(rule, penalty, gradient, weight) * splat<V>(rule.clip);
  weight = weight - weight * splat<V>(rule.decay);
  V movement = gradient * splat<V>(rule.step_size);
  switch (rule.kind) {
    case Optimizer::kAdam:
    case Optimizer::kAdamw:
      return adam_step(rule, gradient, weight, first, second);
    case Optimizer::kNadam:
      average_moments(rule, gradient, first, second);
      movement = MulAdd(first, splat<V>(rule.momentum), movement);
      weight = weight - movement / (Sqrt(second) + splat<V>(rule.epsilon));
      return;
    case Optimizer::kAdagrad:
    case Optimizer::kRmsprop: {
      const V forgotten = rule.kind == Optimizer::kAdagrad ? splat<V>(0) : second;
      second = MulAdd(splat<V>(rule.second_rate), gradient * gradient - forgotten, second);
      movement = movement / Sqrt(second + splat<V>(rule.epsilon));
      break;
    }
    case Optimizer::kRowwiseAdagrad:  // outside the first layer's table
      second = MulAdd(gradient, gradient, second);
      movement = movement / (Sqrt(second) + splat<V>(rule.epsilon));
      break;
    case Optimizer::kSgd:
      break;
  }
  first = MulAdd(first, splat<V>(rule.momentum), movement);
  weight = weight - (rule.nesterov ? MulAdd(first, splat<V>(rule.momentum), movement) : first);
}

/// What optimizer_step() does for a rule with this formula().
template <Formula kFormula, class V>
SPARSETRAIN_MATH void step_by(const OptimizerParams& rule, Penalty penalty, V gradient, V& weight,
                              V& first, V& second) {
  if constexpr (kFormula == Formula::kGeneral) {
    optimizer_step(rule, penalty, gradient, weight, first, second);
  } else {
    gradient = MulAdd(weight, splat<V>(2 * penalty.l2), gradient);
    if constexpr (kFormula == Formula::kAdam)
      return adam_step(rule, gradient, weight, first, second);
    if constexpr (kFormula == Formula::kAdagrad) {
      second = MulAdd(gradient, gradient, second);
      gradient = gradient / Sqrt(second + splat<V>(rule.epsilon));
    }
    weight = MulAdd(gradient, splat<V>(-rule.step_size), weight);
  }
}

/// The weight after the steps of the gap, all with zero gradient.
template <class V>
SPARSETRAIN_MATH V drifted(const Gap& gap, V weight, V first, V second) {
  const V root = MulAdd(Sqrt(second), splat<V>(gap.root_decay), splat<V>(gap.epsilon));
  weight = weight - splat<V>(gap.drift) * first / root;
  return MulAdd(weight, splat<V>(gap.growth), weight);
}

template <class V>
SPARSETRAIN_MATH void decay_moments(const Gap& gap, V& first, V& second) {
  first = first * splat<V>(gap.first_decay);
  second = second * splat<V>(gap.second_decay);
}
