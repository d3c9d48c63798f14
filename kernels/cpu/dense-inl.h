// The passes of a dense layer. Part of kernels.cpp.

inline constexpr Index kFewOutputs = 4;

/// [inputs, width]
HWY_INLINE Operand weights_of(const Dense& layer) {
  return layer.transposed ? Operand{layer.weights, 1, layer.stride}
                          : Operand{layer.weights, layer.stride, 1};
}

/// So few outputs would leave most of a tile's lanes empty, so their products run along the inputs.
HWY_INLINE bool has_few_outputs(Index inputs, Index width, Precision precision) {
  return width <= kFewOutputs && inputs * width <= kPackedFloats && precision == Precision::kFp32;
}

void forward_to_few(Block block, const float* inputs, const Dense& layer, const Outputs& outputs,
                    float* scratch) {
  const Operand weights = weights_of(layer);
  for (Index output = 0; output < layer.width; ++output) {
    for (Index i = 0; i < layer.inputs; ++i)
      scratch[output * layer.inputs + i] = *weights.from(i, output).data;
  }
  for (Index row = block.first_row; row < block.first_row + block.rows; ++row) {
    float sums[kFewOutputs];
    for (Index output = 0; output < layer.width; ++output)
      sums[output] =
          dot(inputs + row * layer.inputs, scratch + output * layer.inputs, layer.inputs);
    finish_outputs(outputs, row, 0, sums, layer.width);
  }
}

/// The block's rows of the table are one run of floats.
void gradients_of_few(Block block, const float* inputs, const float* deltas, Index rows,
                      const Destination& destination, float* scratch) {
  const Index width = destination.table.width;
  float* const gradients = scratch + kScratchFloats - kRoundedFloats;
  multiply({0, width, block.first_row, block.rows}, {deltas, 1, width},
           {inputs, destination.table.rows, 1}, rows, Precision::kFp32, scratch,
           [&](Index output, Index, const float* sums, Index count) SPARSETRAIN_LANES {
             for (Index i = 0; i < count; ++i) gradients[i * width + output] = sums[i];
           });
  finish_gradients(destination, block.first_row, 0, gradients, block.rows * width);
}

void dense_forward(Block block, const float* inputs, const Dense& layer, const Outputs& outputs,
                   float* scratch) {
  if (has_few_outputs(layer.inputs, layer.width, layer.precision))
    return forward_to_few(block, inputs, layer, outputs, scratch);
  multiply(block, {inputs, layer.inputs, 1}, weights_of(layer), layer.inputs, layer.precision,
           scratch, [&](Index row, auto... run) SPARSETRAIN_LANES {
             // Wide outputs come from main memory, a short run of each row at a time.
             const Index coming = std::min(row + kTileRows, block.first_row + block.rows - 1);
             prefetch_cells(outputs.values + coming * outputs.width + block.first_column,
                            block.columns);
             finish_outputs(outputs, row, run...);
           });
}

void dense_backward(Block block, const float* deltas, const Dense& layer, const Outputs& below,
                    float* deltas_below, float* scratch) {
  Operand transposed = weights_of(layer);
  std::swap(transposed.row_step, transposed.column_step);
  multiply(block, {deltas, layer.width, 1}, transposed, layer.width, layer.precision, scratch,
           [&](auto... run) SPARSETRAIN_LANES { finish_deltas(below, deltas_below, run...); });
}

// At small batches the optimizer's pass over memory costs more than the product, so the two are
// one.
void dense_gradients(Block block, const float* left, const float* right, Index rows,
                     Precision precision, const Destination& destination, float* scratch) {
  const Destination local = destination;
  if (has_few_outputs(local.table.rows, local.table.width, precision) &&
      local.table.stride == local.table.width)
    return gradients_of_few(block, left, right, rows, local, scratch);
  multiply(block, {left, 1, local.table.rows}, {right, local.table.width, 1}, rows, precision,
           scratch, [&](auto... run) SPARSETRAIN_LANES { finish_gradients(local, run...); });
}

void vector_gradients(Block block, const float* deltas, const float* factors, Index rows,
                      const Destination& destination, float* scratch) {
  const Index width = destination.table.width;
  std::fill_n(scratch, block.columns, 0.0F);
  for (Index row = 0; row < rows; ++row) {
    const Index offset = row * width + block.first_column;
    prefetch_cells(deltas + offset + std::min<Index>(4, rows - 1 - row) * width, block.columns);
    for_each_vector(block.columns, [=](auto d, Index i) SPARSETRAIN_LANES {
      auto term = hn::LoadU(d, deltas + offset + i);
      if (factors != nullptr) term *= hn::LoadU(d, factors + offset + i);
      hn::StoreU(hn::LoadU(d, scratch + i) + term, d, scratch + i);
    });
  }
  finish_gradients(destination, 0, block.first_column, scratch, block.columns);
}
