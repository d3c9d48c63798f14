// The commands on a model's vectors.

#include <fmt/format.h>

#include <chrono>
#include <iostream>

#include "tools/commands.hpp"
#include "tools/json_output.hpp"
#include "tools/predictions.hpp"

namespace sparsetrain::command {

int embed(const Arguments& arguments) {
  std::optional<PredictFlags> flags = parse_embed(arguments);
  if (!flags) return 0;
  check_destination(*flags, true);
  Console console(flags->quiet);
  const Predictor model = Predictor::open(flags->model);
  if (flags->data.empty()) {
    write_predictions(*flags, console, nullptr,
                      [&] { return item_vectors(model, flags->options); });
    return 0;
  }
  const Dataset data = load_for(model.schema(), console, *flags);
  write_predictions(*flags, console, &data,
                    [&] { return user_vectors(model, data, flags->options); });
  return 0;
}

int similar(const Arguments& arguments) {
  std::optional<PredictFlags> flags = parse_similar(arguments);
  if (!flags) return 0;
  check_destination(*flags, false);
  Console console(flags->quiet);
  const Predictor model = Predictor::open(flags->model, {.index = flags->options.approximate});
  read_filters(*flags, model.schema());
  write_predictions(*flags, console, nullptr,
                    [&] { return similar_items(model, flags->items, flags->options); });
  return 0;
}

int index(const Arguments& arguments) {
  using Clock = std::chrono::steady_clock;
  std::optional<IndexFlags> flags = parse_index(arguments);
  if (!flags) return 0;
  Console console(flags->quiet);
  IndexOptions& options = flags->options;
  if (!flags->data.empty())
    options.data = load_for(Predictor::open(flags->model, {.map = true}).schema(), console, *flags);
  options.on_progress = [&, shown = Clock::now()](Index done, Index items) mutable {
    if (Clock::now() - shown < std::chrono::seconds(10)) return;
    shown = Clock::now();
    console.say(fmt::format("Added {} of {}", fmt::group_digits(done), counted(items, "item")));
  };
  const IndexReport report = build_index(flags->model, options);
  console.say(fmt::format("Saved {}: {}", report.path.string(), counted(report.items, "item")));
  if (report.approximate_seconds > report.exact_seconds / 2)
    console.note(
        "At this recall the index saves little or no time, so exact rankings serve as well.");
  if (flags->json) {
    print_json(report, console.remarks());
    return 0;
  }
  std::cout << fmt::format(
      "recall@{} {:.3f} against the exact ranking, over {} {}; {:.3g} ms each, against {:.3g} ms\n",
      options.top_k, report.recall, report.queries,
      options.data ? "of the rows" : "made-up histories", 1000 * report.approximate_seconds,
      1000 * report.exact_seconds);
  return 0;
}

}  // namespace sparsetrain::command
