#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sparsetrain/dataset.hpp"

// Why a model predicts what it does. docs/reference/command.md has the method.

namespace sparsetrain {

struct ExplainOptions {
  std::string row{};  ///< The id of a row to explain too or, failing that, its number from 0.

  /// The class, label or target to explain. If empty: each row's likeliest, or the first target.
  std::string output{};

  bool by_feature = false;  ///< Parts a table's columns into their values and words.
  Index top = 20;           ///< entries in each list; 0 for all
};

/// The part that a column or a feature has in a logit, or in a regression's amount.
struct Attribution {
  std::string name{};
  double value = 0;
  std::string input{};  ///< In one row's explanation: what the row has there.
};

struct RowExplanation {
  std::string output{};
  double base = 0;                           ///< what the average row scores
  double score = 0;                          ///< what this row scores
  std::vector<Attribution> contributions{};  ///< largest first; all of them sum to the difference
};

struct Explanation {
  Index rows = 0;                         ///< a sample of the data's
  std::vector<Attribution> importance{};  ///< the root mean square of each part, greatest first
  std::optional<RowExplanation> row{};
  Ignored ignored{};
  std::vector<std::string> notes{};
};

/// A closer look at a fit's model, on a sample of its validation rows or else its training rows.
struct Review {
  /// Rows with like predictions.
  struct Bin {
    Index rows = 0;
    double predicted = 0;  ///< their mean
    double observed = 0;
  };

  Index rows = 0;
  std::vector<Attribution> importance{};

  /// Ascending. Of several classes or labels it takes each row's likeliest, and of several targets
  /// the first.
  std::vector<Bin> calibration{};

  // Of a task with classes.
  std::vector<std::string> classes{};  ///< the commonest
  /// [true, predicted] Where `classes` are not all, a last row and column count the others.
  std::vector<std::vector<Index>> confusion{};
};

}  // namespace sparsetrain
