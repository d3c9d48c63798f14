#pragma once

// Other targets would add build time and no speed, or (SVE) have vectors that arrays cannot hold.
// The bit above HWY_NEON is HWY_NEON_WITHOUT_AES, for which Highway 1.0.3 has no name.
#define HWY_DISABLED_TARGETS \
  ~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | (HWY_NEON << 1) | HWY_EMU128 | HWY_SCALAR)
