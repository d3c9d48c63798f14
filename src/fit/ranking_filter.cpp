#include "fit/ranking_filter.hpp"

#include "base/errors.hpp"
#include "base/utf8.hpp"
#include "model/output_names.hpp"

namespace sparsetrain {
namespace {

void validate_for(const Network& network, const PredictOptions& options) {
  if (options.top_k < 0) refuse("--top-k must be 1 or more, not {}.", options.top_k);
  if (options.top_k > 0 && network.outputs() == 1) {
    refuse("--top-k ranks a row's outputs, and this model has only one. Leave it out.");
  }
  if (options.top_k > 0 && !network.encoding.target_units.columns.empty()) {
    refuse(
        "--top-k ranks a row's outputs, and this model's are of unlike scales. Leave it out, or "
        "train with --scale none.");
  }
  const char* flag = options.exclude_seen      ? "--exclude-seen"
                     : options.include_seen    ? "--include-seen"
                     : options.only            ? "--only"
                     : !options.except.empty() ? "--except"
                                               : nullptr;
  if (options.top_k == 0 && flag != nullptr)
    refuse("{} changes only rankings. Give --top-k too.", flag);
}

}  // namespace

RankingFilter::RankingFilter(const Network& network, const PredictOptions& options) {
  validate_for(network, options);
  excludes_seen = network.excludes_seen(options.exclude_seen, options.include_seen);
  if (!options.only && options.except.empty()) return;

  const OutputNames outputs(network);
  barred.assign(network.outputs(), options.only ? 1 : 0);
  const auto mark = [&](const std::vector<std::string>& names, const char* flag, bool bars) {
    std::vector<std::string_view> unknown;
    for (const std::string& name : names) {
      const std::optional<std::int32_t> output = outputs.find(name);
      output ? void(barred[*output] = bars ? 1 : 0) : unknown.push_back(name);
    }
    if (unknown.empty()) return;
    const std::string example = shown_name(network.schema().output_name(0));
    if (unknown.size() == names.size() && !bars) {
      refuse(
          "the model has none of the items of --only, such as {}; its own are such as {}. Name "
          "them as in the training data.",
          shown_name(unknown.front()), example);
    }
    warnings.push_back(fmt::format(
        "The model lacks {} of the {} of {}, such as {}; its own are such as {}.", unknown.size(),
        with_count(std::ssize(names), "item"), flag, shown_name(unknown.front()), example));
  };
  if (options.only) mark(*options.only, "--only", false);
  mark(options.except, "--except", true);
}

}  // namespace sparsetrain
