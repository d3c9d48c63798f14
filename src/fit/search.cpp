#include "fit/search.hpp"

#include <algorithm>
#include <cmath>

#include "fit/defaults.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {
namespace {

constexpr const char* kDepth = "depth";

std::vector<std::string> multiples(const std::string& middle, double factor, int reach) {
  std::vector<std::string> values;
  for (int power = -reach; power <= reach; ++power)
    values.push_back(rounded_text(std::stod(middle) * std::pow(factor, power)));
  return values;
}

}  // namespace

Search::Search(const AllOptions& given, Settings choices, double badness)
    : choices_(std::move(choices)),
      seed_(given.trainer.seed),
      least_badness_(std::isnan(badness) ? INFINITY : badness) {
  const auto texts = option_texts(given, Option::Scope::kResult);
  const auto defaults = option_texts({}, Option::Scope::kResult);
  const auto add_if_open = [&](const std::string& flag, std::vector<std::string> values) {
    const bool is_open =
        texts.at(flag) == defaults.at(flag) && std::ranges::count(given.fit.untuned, flag) == 0;
    if (is_open) add_ladder(flag, std::move(values), defaults.at(flag));
    return is_open;
  };
  const NetworkOptions& network = given.trainer.network;
  if (choices_.contains("--l2"))
    add_ladder("--l2", multiples(choices_["--l2"], 2.5, 6), choices_["--l2"]);
  if (!network.hidden.empty()) add_if_open("--dropout", {"0", "0.1", "0.3", "0.5", "0.7"});
  add_if_open("--input-dropout", {"0", "0.1", "0.25", "0.4"});
  if (choices_.contains("--lr"))
    add_ladder("--lr", multiples(choices_["--lr"], 2.5, 3), choices_["--lr"]);
  if (network.init.empty() && network.layer_dropout.empty() &&
      add_if_open("--hidden", {"64", "256", "768"}))
    add_ladder(kDepth, {"1", "2", "3"}, "1");
  tried_.insert(best_);
}

void Search::add_ladder(std::string name, std::vector<std::string> values,
                        const std::string& start) {
  best_.push_back(std::ranges::find(values, start) - values.begin());
  ladders_.push_back({std::move(name), std::move(values)});
}

std::optional<Settings> Search::propose() {
  // More would fit the validation rows, and not the data.
  constexpr std::size_t kMostTrials = 100;
  const Index moves = 2 * std::ssize(ladders_);
  if (moves == 0 || tried_.size() >= kMostTrials) return std::nullopt;
  for (Index i = 0; i < moves; ++i, move_ = (move_ + 1) % moves) {
    if (try_moves({move_})) return flags_at(proposed_);
  }
  for (Index i = 0; i < 4 * moves * moves; ++i) {
    const std::uint64_t draw = subkey(subkey(seed_, tried_.size()), i);
    if (try_moves({static_cast<Index>(draw % moves), static_cast<Index>((draw >> 32) % moves)}))
      return flags_at(proposed_);
  }
  return std::nullopt;
}

bool Search::try_moves(const std::vector<Index>& moves) {
  proposed_ = best_;
  for (const Index move : moves) {
    const Index rung = proposed_[move / 2] += move % 2 == 0 ? 1 : -1;
    if (rung < 0 || rung >= std::ssize(ladders_[move / 2].values)) return false;
  }
  return tried_.insert(proposed_).second;
}

bool Search::report(double badness) {
  if (!(badness < least_badness_)) {
    move_ = (move_ + 1) % (2 * std::ssize(ladders_));
    return false;
  }
  least_badness_ = badness;
  best_ = proposed_;
  return true;
}

Settings Search::flags_at(const Point& point) const {
  Settings flags = choices_;
  for (std::size_t i = 0; i < ladders_.size(); ++i)
    flags[ladders_[i].name] = ladders_[i].values[point[i]];
  if (const auto depth = flags.extract(kDepth)) {
    std::string& widths = flags["--hidden"];
    for (int layer = 1, width = std::stoi(widths); layer < std::stoi(depth.mapped()); ++layer)
      widths.append(",").append(std::to_string(std::min(width, 256)));
  }
  const auto defaults = option_texts({}, Option::Scope::kResult);
  std::erase_if(flags, [&](const auto& flag) {
    return !choices_.contains(flag.first) && defaults.at(flag.first) == flag.second;
  });
  return flags;
}

}  // namespace sparsetrain
