#pragma once

#include "hardware/hardware.hpp"
#include "sparsetrain/model.hpp"

namespace sparsetrain {

struct Model::State {
  State(Hardware chosen, const Network& network, const WeightSource& weights)
      : hardware(std::move(chosen)),
        engine(hardware.start_engine({network, hardware.placement(false)}, weights)) {}

  Hardware hardware;
  std::unique_ptr<DataParallelEngine> engine;
};

}  // namespace sparsetrain
