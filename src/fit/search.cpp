#include "fit/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fit/defaults.hpp"
#include "kernels/math/random_keys.hpp"

namespace sparsetrain {
namespace {

// Ladders that are no flag of their own.
constexpr const char* kDepth = "depth";
constexpr const char* kL1Share = "share of L1";

/// So not where rows are weighted, or a penalty is in the loss.
bool is_loss_the_squared_rmse(const History& fit) {
  const std::optional<Scores> scores = fit.best_scores();
  return fit.plan.loss == Loss::kMse && fit.plan.monitor == "val_loss" && scores &&
         scores->metrics.contains("rmse") &&
         std::abs(std::pow(scores->metrics.at("rmse"), 2) / scores->loss - 1) < 1e-5;
}

std::vector<std::string> multiples(const std::string& middle, double factor, int reach) {
  std::vector<std::string> values;
  for (int power = -reach; power <= reach; ++power)
    values.push_back(rounded_text(number_of(middle) * std::pow(factor, power)));
  return values;
}

}  // namespace

Search::Search(const AllOptions& given, Settings choices, const History& first)
    : monitor_(Monitor::named(first.plan.monitor)),
      choices_(std::move(choices)),
      seed_(given.trainer.seed) {
  const Settings texts = option_texts(given, Option::Scope::kResult);
  const Settings defaults = option_texts({}, Option::Scope::kResult);
  const auto is_open = [&](const std::string& flag) {
    return texts.at(flag) == defaults.at(flag) && std::ranges::count(given.fit.untuned, flag) == 0;
  };
  const NetworkOptions& network = given.trainer.network;
  if (choices_.contains("--l2")) {
    add_ladder("--l2", multiples(choices_["--l2"], 2.5, 6), choices_["--l2"]);
    if (is_open("--l1")) add_ladder(kL1Share, {"0", "0.95"}, "0");
  }
  if (network.init.empty() && is_open("--loss") && is_loss_the_squared_rmse(first)) {
    monitor_.score = "rmse";
    const double error = score_of(first);
    add_ladder("--huber-delta", {"", rounded_text(2 * error), rounded_text(error)}, "");
  }
  if (first.plan.network.tied.value_or(false)) {
    add_tied_ladders(is_open, network.init.empty());
    start_from(first);
    return;
  }
  const Index dropout_ladder = std::ssize(ladders_);
  if (!network.hidden.empty() && is_open("--dropout")) {
    add_ladder(
        "--dropout", {"0", "0.15", "0.3", "0.5", "0.6", "0.7", "0.8"},
        choices_.contains("--dropout") ? choices_["--dropout"] : fmt::to_string(kDefaultDropout));
  }
  if (network.init.empty() && network.layer_dropout.empty() && is_open("--hidden")) {
    add_ladder("--hidden", {"64", "256", "768"}, defaults.at("--hidden"));
    add_ladder(kDepth, {"1", "2", "3"}, "1");
  }
  if (choices_.contains("--lr"))
    add_ladder("--lr", multiples(choices_["--lr"], 2, 3), choices_["--lr"]);
  if (choices_.contains("--input-dropout")) {
    add_ladder("--input-dropout", {"0.25", "0.5", "0.7"}, choices_["--input-dropout"]);
  } else if (is_open("--input-dropout")) {
    add_ladder("--input-dropout", {"0", "0.1", "0.25", "0.4"}, "0");
  }
  // Where dropout does the regularising, a wider layer with more of it is the likeliest gain.
  if (choices_.contains("--dropout") && number_of(choices_["--dropout"]) > 0.5 &&
      is_open("--dropout") && is_open("--hidden") && network.init.empty()) {
    opening_ = {2 * dropout_ladder, 2 * dropout_ladder + 2};
  }
  start_from(first);
}

void Search::add_tied_ladders(const std::function<bool(const std::string&)>& is_open,
                              bool is_fresh) {
  if (is_open("--temperature") && is_fresh)
    add_ladder("--temperature", {"0.05", "0.07", "0.085", "0.1", "0.12", "0.15", "0.2"}, "0.1");
  if (choices_.contains("--input-dropout"))
    add_ladder("--input-dropout", {"0.25", "0.4", "0.6", "0.75"}, choices_["--input-dropout"]);
  if (choices_.contains("--lr"))
    add_ladder("--lr", multiples(choices_["--lr"], 2, 2), choices_["--lr"]);
  if (is_open("--weight-decay")) add_ladder("--weight-decay", {"auto", "0.1", "0.3"}, "auto");
  if (is_open("--hidden") && is_fresh)
    add_ladder("--hidden", {"64", "128", "256", "512"},
               choices_.contains("--hidden") ? choices_["--hidden"] : "256");
}

void Search::start_from(const History& first) {
  tried_.insert(proposed_ = best_);
  if (!std::isnan(score_of(first))) report(score_of(first));
}

double Search::score_of(const History& trial) const {
  const std::optional<Scores> scores = trial.best_scores();
  return scores && !trial.interrupted ? monitor_.value(*scores) : NAN;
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
  if (!opening_.empty() && try_moves(std::exchange(opening_, {}))) return flags_at(proposed_);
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

bool Search::report(double score) {
  const double badness = Metrics::badness(monitor_.score, score);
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
  // A weight is about a tenth, so a tenth as much of L1 pulls as hard.
  if (const auto share = flags.extract(kL1Share); share && share.mapped() != "0") {
    const double penalty = number_of(flags["--l2"]);
    flags["--l1"] = rounded_text(penalty * number_of(share.mapped()) / 10);
    flags["--l2"] = rounded_text(penalty * (1 - number_of(share.mapped())));
  }
  // Huber's loss is half the squared error, and so are the penalties that go with it.
  if (const auto delta = flags.extract("--huber-delta"); delta && !delta.mapped().empty()) {
    flags.insert(
        {{"--loss", "huber"}, {"--huber-delta", delta.mapped()}, {"--monitor", monitor_.name()}});
    for (const char* penalty : {"--l1", "--l2"}) {
      if (flags.contains(penalty)) flags[penalty] = rounded_text(number_of(flags[penalty]) / 2);
    }
  }
  const Settings defaults = option_texts({}, Option::Scope::kResult);
  std::erase_if(flags, [&](const auto& flag) {
    return !choices_.contains(flag.first) && defaults.at(flag.first) == flag.second;
  });
  return flags;
}

}  // namespace sparsetrain
