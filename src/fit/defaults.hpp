#pragma once

#include <string>

#include "distributed/agreement.hpp"
#include "model/network.hpp"
#include "sparsetrain/option_table.hpp"

// The options that a fit chooses from its data, as flags.

namespace sparsetrain {

inline constexpr int kLeastPatience = 3;

struct DataShape {
  static constexpr Index kFewestOfACommonFeature = 30;

  Index rows = 0;
  double mean_square = 1;  ///< of the non-zeros, in their units
  double row_length = 1;   ///< the mean count of non-zeros
  double length_variance = 0;
  double rare_share = 0;  ///< of the non-zeros, in features that are not common
};

/// False once the options say anything of the optimizer or the penalty: the rest are then Keras's.
bool leaves_optimizer_open(const AllOptions& given);

/// The learning rate, its schedule, when to stop, the dropout and the L2 penalty, as far as they
/// are not given.
Settings choose_optimizer(const AllOptions& given, const Network& network, const DataShape& shape);

Settings choose_penalty(const AllOptions& given, const Network& network, const DataShape& shape);

/// For validations that are --validate-every steps apart, unless it is given.
Settings choose_patience(const AllOptions& given, Index rows);

/// Such as "--lr 0.003 --schedule plateau", in the order of the table of options.
std::string as_flags(const Settings& options);

/// Of a flag that was chosen. Unlike std::stod, it ignores the locale.
double number_of(const std::string& text);

/// To two significant digits.
std::string rounded_text(double number);

}  // namespace sparsetrain
