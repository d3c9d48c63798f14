#pragma once

#include <functional>

#include "tools/console.hpp"
#include "tools/flags.hpp"

// What the commands that apply a saved model share.

namespace sparsetrain::command {

Dataset load_for(const Schema& model, Console& console, const CommonFlags& flags);

/// Puts the items of --only and --except into the options.
void read_filters(PredictFlags& flags, const Schema& model);

void print_text(std::string_view text);

/// Throws an InputError, before any work is done, unless the output can be written.
void check_destination(const PredictFlags& flags, bool of_vectors);

/// Writes the blocks that `predict` hands to the options' on_block. `data` may be null.
void write_predictions(PredictFlags& flags, Console& console, const Dataset* data,
                       const std::function<Predictions()>& predict);

}  // namespace sparsetrain::command
