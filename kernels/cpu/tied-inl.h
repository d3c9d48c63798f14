// What a tied model does between the table's sums and their deltas, apart from its three dense
// products. Part of kernels.cpp.

/// to = own_factor * to + factor * from
HWY_INLINE void combine(float* to, float own_factor, const float* from, float factor, Index count) {
  for_each_vector(count, [=](auto d, Index i) SPARSETRAIN_LANES {
    const auto own = hn::LoadU(d, to + i) * hn::Set(d, own_factor);
    hn::StoreU(MulAdd(hn::LoadU(d, from + i), hn::Set(d, factor), own), d, to + i);
  });
}

void scale_vectors(Range rows, const Vectors& vectors) {
  for (Index row = rows.begin; row < rows.end; ++row) {
    float* values = vectors.row(row);
    if (vectors.is_user(row)) combine(values, 1, vectors.bias, 1, vectors.width);
    const float factor = vectors.factor_for(dot(values, values, vectors.width));
    scale_and_shift(values, vectors.width, factor, 0);
    if (vectors.factors != nullptr) vectors.factors[row] = factor;
  }
}

LossStats contrast_user(const TiedStep& step, Index row, float* logits, float* pull) {
  const Vectors& vectors = step.vectors;
  const Index width = vectors.width;
  const Index negatives = step.layout.negatives;
  const Entry* link = step.layout.links + step.links_of(row).begin;
  const Entry* const end = step.layout.links + step.links_of(row).end;
  for (; link != end && link->index < negatives; ++link) logits[link->index] = kNoCandidate.value;
  const float total = exponentiate(logits, negatives, 0, logits);

  const float scale = step.state->loss_scale / static_cast<float>(step.real_users());
  const float* user = vectors.row(row);
  LossStats stats{.rows = 1};
  float share = 0;
  for (; link != end; ++link) {
    const float* target = vectors.row(link->index);
    const float logit = dot(user, target, width);
    const Contrast contrast = scalar::contrast_of(logit, total, link->value);
    stats.loss += contrast.loss;
    share += contrast.share;
    combine(pull, 1, target, scale * contrast.slope, width);

    float* deltas = step.deltas + link->index * width;
    const float factor = scale * contrast.slope * vectors.factors[link->index];
    copy_floats(user, width, deltas);
    combine(deltas, factor, target, -factor * logit / (vectors.length * vectors.length), width);
  }
  scale_and_shift(logits, negatives, scale * share, 0);
  return stats;
}

void contrast(Range users, const TiedStep& step, LossStats* row_stats) {
  for (Index i = users.begin; i < users.end; ++i) {
    const Index row = step.own.begin + i;
    float* logits = step.logits + i * step.layout.negatives;
    float* pull = step.pulls + i * step.vectors.width;
    std::fill_n(pull, step.vectors.width, 0.0F);
    if (!step.is_real(row)) std::fill_n(logits, step.layout.negatives, 0.0F);
    row_stats[i] = step.is_real(row) ? contrast_user(step, row, logits, pull) : LossStats{};
  }
}

void unscale_deltas(Range rows, const TiedStep& step) {
  const Vectors& vectors = step.vectors;
  for (Index row = rows.begin; row < rows.end; ++row) {
    float* deltas = step.deltas + row * vectors.width;
    if (vectors.is_user(row))
      combine(deltas, 1, step.pulls + (row - step.own.begin) * vectors.width, 1, vectors.width);
    const float along =
        dot(deltas, vectors.row(row), vectors.width) / (vectors.length * vectors.length);
    const float factor = vectors.factors[row];
    combine(deltas, factor, vectors.row(row), -factor * along, vectors.width);
  }
}
