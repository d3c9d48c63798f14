#include "tools/flag_rules.hpp"

#include <fmt/format.h>

namespace sparsetrain::command {

void inherit_network(const WasGiven& given, NetworkOptions& network) {
  const NetworkOptions saved = network_options_from(network.init);
  if (!given("--hidden")) network.hidden = saved.hidden;
  if (!given("--activation")) network.activation = saved.activation;
  if (!given("--dropout")) {
    network.dropout = saved.dropout;
    network.layer_dropout = saved.layer_dropout;
  }
  if (!given("--input-dropout")) network.input_dropout = saved.input_dropout;
  if (!given("--norm")) network.norm = saved.norm;
  if (!given("--normalize-rows")) network.normalize_rows = saved.normalize_rows;
}

void refuse_idle_flags(const WasGiven& given, const AllOptions& options) {
  for (const Option& option : option_table()) {
    const std::string missing = option.needs && given(option.flag) ? option.needs(options) : "";
    if (missing.empty()) continue;
    throw InputError(fmt::format("{} has no effect without {}. Give that, or leave it out.",
                                 option.flag, missing));
  }
}

}  // namespace sparsetrain::command
