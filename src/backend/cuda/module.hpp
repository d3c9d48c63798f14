#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "backend/device.hpp"
#include "backend/transport.hpp"
#include "sparsetrain/devices.hpp"

// All that the library sees of the CUDA module. It names no CUDA type.

namespace sparsetrain::cuda {

struct Settings {
  std::vector<int> ordinals;  ///< Each replica's GPU: all different, or all the same.
  HardwareOptions::Cuda options{};

  // Where the one replica here is a rank among processes: their transport, which outlives it, and a
  // broadcast from rank 0. A wait for the others is then given up after its timeout.
  Transport* transport = nullptr;
  std::function<void(std::span<char>)> broadcast{};
};

// Beside the network, a GPU with so much memory holds the outputs of a batch that is scored, and
// batches that are being prepared. Both follow from its size, not from what is free, since cuBLAS's
// bits depend on a batch's rows.
constexpr Index scoring_bytes(Index memory) { return std::min<Index>(memory / 32, 1 << 27); }
constexpr Index preparing_bytes(Index memory) { return std::min<Index>(memory / 32, 1 << 27); }

struct Module {
  GpuSurvey (*list_devices)(double timeout);
  std::string (*uuid)(int ordinal);  ///< Unlike the ordinal, it is the same in every process.
  std::vector<Device> (*make_devices)(const Settings& settings);
};

}  // namespace sparsetrain::cuda

extern "C" [[gnu::visibility("default")]] const sparsetrain::cuda::Module*
sparsetrain_cuda_module();
