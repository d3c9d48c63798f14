// Losses from logits, in forms that cannot overflow. See rules-inl.h.

/// log(1 + x) for x in [0, 1], relatively good to 2e-7: a minimax fit, with no division.
template <class V>
SPARSETRAIN_MATH V log1p_of_share(V x) {
  V series = MulAdd(x, splat<V>(0.00536448881F), splat<V>(-0.0300644506F));
  series = MulAdd(x, series, splat<V>(0.079202354F));
  series = MulAdd(x, series, splat<V>(-0.137536183F));
  series = MulAdd(x, series, splat<V>(0.191535696F));
  series = MulAdd(x, series, splat<V>(-0.248571426F));
  series = MulAdd(x, series, splat<V>(0.33321321F));
  series = MulAdd(x, series, splat<V>(-0.499996483F));
  return MulAdd(x * x, series, x);
}

template <class V>
SPARSETRAIN_MATH V sigmoid_tail(V logit) {
  return exp_of(splat<V>(0) - Abs(logit));
}

/// The sigmoid loss is what this returns plus log(1 + tail).
template <class V>
SPARSETRAIN_MATH V sigmoid_hinge(V logit, V tail, V target, V& slope) {
  const V zero = splat<V>(0);
  const V one = splat<V>(1);
  slope = IfThenElse(logit < zero, tail, one) / (one + tail) - target;
  return Max(logit, zero) - logit * target;
}

/// The loss of one output under any objective but a softmax, and its derivative by the logit.
/// `target` is smoothed already.
template <class V>
SPARSETRAIN_MATH V output_loss(const Objective& objective, V logit, V target, V& slope) {
  const V zero = splat<V>(0);
  const V one = splat<V>(1);
  if (objective.loss == Loss::kSigmoid) {
    logit = logit + splat<V>(objective.logit_offset);
    const V tail = sigmoid_tail(logit);
    return sigmoid_hinge(logit, tail, target, slope) + log1p_of_share(tail);
  }
  const V error = logit - target;
  if (objective.loss == Loss::kMse) {
    slope = error + error;
    return error * error;
  }
  if (objective.loss == Loss::kMae) {
    slope = IfThenElse(error == zero, zero, CopySign(one, error));
    return Abs(error);
  }
  const V within = Min(Abs(error), splat<V>(objective.huber_delta));
  slope = CopySign(within, error);
  return within * (Abs(error) - within * splat<V>(0.5F));
}

/// With `largest` the row's largest logit: `total` is the sum of exp(logit - largest), `mass` that
/// of the smoothed targets, and `shortfall` that of target * (largest - logit).
SPARSETRAIN_MATH float softmax_cross_entropy(float mass, float shortfall, float total) {
  return mass * std::log(total) + shortfall;
}

/// Each target of a tied model meets the negatives in a softmax of its own. `negatives` is the sum
/// of their exp(logit). A temperature of 0.02 or more keeps all of it within float32.
SPARSETRAIN_MATH Contrast contrast_of(float logit, float negatives, float weight) {
  const float total = std::exp(logit) + negatives;
  return {weight * (std::log(total) - logit), -weight * (negatives / total), weight / total};
}
