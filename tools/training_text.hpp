#pragma once

#include <string>
#include <vector>

#include "tools/flags.hpp"

// What train says.

namespace sparsetrain::command {

// inspect says these two of a model.
std::string task_text(const Schema& schema, Loss loss);
std::string layers_text(const NetworkOptions& network);

std::vector<std::string> plan_lines(const TrainFlags& flags, const Dataset& data,
                                    const Schema& schema, const FitPlan& plan);
std::string epoch_line(const Epoch& epoch, const FitPlan& plan);
std::string trial_line(Index number, const Trial& trial);
std::string validation_line(const Validation& validation);

/// Which weights were kept, and why. Empty where they are simply the last.
std::string ending_line(const History& history);
/// The scores beside the baseline, and what --tune and --refit did.
std::vector<std::string> result_lines(const History& history);

std::string profile_table(const Profile& profile);

/// As a shell takes it.
std::string train_command_line(const Arguments& arguments);

}  // namespace sparsetrain::command
