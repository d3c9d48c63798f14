// Highway compiles this file once for each instruction set, and picks among them at run time.

#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "kernels/cpu/targets.hpp"
#include "kernels/math/advance.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sparsetrain::cpu::HWY_NAMESPACE {
namespace {

// Each part builds on those before it.
#include "kernels/cpu/vectors-inl.h"

#include "kernels/math/rules-inl.h"

#include "kernels/cpu/epilogue-inl.h"
#include "kernels/cpu/lines-inl.h"
#include "kernels/cpu/rows-inl.h"
#include "kernels/cpu/update-inl.h"

#include "kernels/cpu/packing-inl.h"

#include "kernels/cpu/tiles-inl.h"

#include "kernels/cpu/product-inl.h"

#include "kernels/cpu/dense-inl.h"
#include "kernels/cpu/loss-inl.h"
#include "kernels/cpu/norm-inl.h"
#include "kernels/cpu/table-inl.h"
#include "kernels/cpu/tied-inl.h"

const Kernels* target_kernels() {
  static const Kernels kernels{.instruction_set = hwy::TargetName(HWY_TARGET),
                               .of_floats = kTableKernels<float>,
                               .of_bf16 = kTableKernels<Bf16>,
                               .finish_rows = finish_rows,
                               .finish_delta_rows = finish_delta_rows,
                               .dense_forward = dense_forward,
                               .column_moments = column_moments,
                               .normalize = normalize,
                               .denormalize = denormalize,
                               .losses = losses,
                               .extend_softmaxes = extend_softmaxes,
                               .probabilities = probabilities,
                               .dense_backward = dense_backward,
                               .dense_gradients = dense_gradients,
                               .vector_gradients = vector_gradients,

                               .measure = measure,
                               .update = update,
                               .gather_candidates = gather_candidates,
                               .update_candidates = update_candidates,

                               .scale_vectors = scale_vectors,
                               .contrast = contrast,
                               .unscale_deltas = unscale_deltas};
  return &kernels;
}

}  // namespace
}  // namespace sparsetrain::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sparsetrain::cpu {

HWY_EXPORT(target_kernels);

const Kernels& best_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

std::vector<std::int64_t> usable_instruction_sets() { return hwy::SupportedAndGeneratedTargets(); }

}  // namespace sparsetrain::cpu
#endif
