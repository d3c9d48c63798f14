#pragma once

#include <string>
#include <vector>

#include "sparsetrain/explanation.hpp"

// Each returns HTML, or nothing if there is nothing to draw.

namespace sparsetrain::html {

struct Curve {
  struct Point {
    double x;
    double y;
  };

  std::string name;
  std::string style;  ///< first, second or reference
  std::vector<Point> points{};
};

/// Points that are not finite are left out.
std::string line_chart(const std::string& x_name, const std::string& y_name,
                       std::vector<Curve> curves);

std::string bar_chart(const std::vector<Attribution>& bars);

std::string confusion_table(const Review& review);

}  // namespace sparsetrain::html
