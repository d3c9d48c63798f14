#pragma once

#include <map>
#include <string>

#include "engine/train_config.hpp"
#include "model/network.hpp"
#include "sparse/batches.hpp"

namespace sparsetrain::benchmark {

/// With the first layer's path that `sparsetrain train` would choose.
TrainConfig default_training(const Batches& batches);

/// What a step has to do, by name, as a mean over the batches. With the table shared among
/// `owners`, "nonzeros" and "columns" are those of each batch's busiest owner.
std::map<std::string, double> count_step_work(const Network& network, const Batches& batches,
                                              int owners = 1);

}  // namespace sparsetrain::benchmark
