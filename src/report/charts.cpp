#include "report/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/html.hpp"
#include "sparsetrain/text.hpp"

namespace sparsetrain::html {
namespace {

/// From numbers to pixels, between round ticks.
class Axis {
 public:
  Axis(const std::vector<Curve>& curves, double Curve::Point::* coordinate, double from, double to)
      : from_(from), to_(to) {
    double least = HUGE_VAL;
    double most = -HUGE_VAL;
    for (const Curve& curve : curves) {
      for (const Curve::Point& point : curve.points) {
        least = std::min(least, point.*coordinate);
        most = std::max(most, point.*coordinate);
      }
    }
    const double rough = std::max({most - least, 1e-3 * std::abs(most), 1e-30}) / 5;
    step_ = std::pow(10, std::floor(std::log10(rough)));
    step_ *= rough > 5 * step_ ? 10 : rough > 2 * step_ ? 5 : rough > step_ ? 2 : 1;
    first_ = std::floor(least / step_);
    steps_ = std::max(1, static_cast<int>(std::ceil(most / step_) - first_));
  }

  int steps() const { return steps_; }
  double tick(int i) const { return (first_ + i) * step_; }
  double pixel(double value) const {
    return from_ + (to_ - from_) * (value / step_ - first_) / steps_;
  }

 private:
  double from_;
  double to_;
  double step_;
  double first_;
  int steps_;
};

}  // namespace

std::string line_chart(const std::string& x_name, const std::string& y_name,
                       std::vector<Curve> curves) {
  constexpr std::size_t kMostPoints = 1000;
  constexpr std::size_t kMostDots = 25;
  for (Curve& curve : curves)
    std::erase_if(curve.points,
                  [](Curve::Point point) { return !std::isfinite(point.x + point.y); });
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  if (std::ranges::all_of(curves, [](const Curve& curve) { return curve.style == "reference"; }))
    return "";
  const Axis x(curves, &Curve::Point::x, 70, 455);
  const Axis y(curves, &Curve::Point::y, 255, 45);
  std::string svg = fmt::format(
      R"(<svg viewBox="0 0 480 300" role="img" aria-label="{1} by {0}"><text x="262" y="294" text-anchor="middle">{0}</text><text x="4" y="14" font-weight="600">{1}</text>)",
      escaped(x_name), escaped(y_name));
  for (int i = 0; i <= y.steps(); ++i) {
    svg += fmt::format(
        R"(<line x1="70" x2="455" y1="{0:.1f}" y2="{0:.1f}"/><text x="64" y="{0:.1f}" dy="4" text-anchor="end">{1:.6g}</text>)",
        y.pixel(y.tick(i)), y.tick(i));
  }
  for (int i = 0; i <= x.steps(); ++i)
    svg += fmt::format(R"(<text x="{:.1f}" y="274" text-anchor="middle">{:.6g}</text>)",
                       x.pixel(x.tick(i)), x.tick(i));
  int legend = 70;
  for (const Curve& curve : curves) {
    svg += fmt::format(
        R"(<g class="{0}"><polyline points="{1},28 {2},28"/><text x="{2}" dx="5" y="32">{3}</text>)",
        curve.style, legend, legend + 16, escaped(curve.name));
    legend += 120;
    std::string points;
    for (std::size_t i = 0; i < curve.points.size(); i += 1 + curve.points.size() / kMostPoints) {
      const Curve::Point at{x.pixel(curve.points[i].x), y.pixel(curve.points[i].y)};
      points += fmt::format("{:.1f},{:.1f} ", at.x, at.y);
      if (curve.style != "reference" && curve.points.size() <= kMostDots)
        svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", at.x, at.y);
    }
    svg += fmt::format(R"(<polyline points="{}"/></g>)", points);
  }
  return svg + "</svg>\n";
}

std::string bar_chart(const std::vector<Attribution>& bars) {
  std::string rows;
  for (const Attribution& bar : bars) {
    rows +=
        fmt::format("<tr><td>{}</td><td>{}</td><td><div style=\"width:{:.1f}%\"></div></td></tr>\n",
                    escaped(bar.name), significant(bar.value),
                    bar.value > 0 ? 100 * bar.value / bars.front().value : 0);
  }
  return rows.empty() ? "" : fmt::format("<table class=\"bars numbers\">\n{}</table>\n", rows);
}

std::string confusion_table(const Review& review) {
  if (review.confusion.empty()) return "";
  const auto heading = [&](std::size_t i) {
    return fmt::format("<th>{}</th>",
                       i < review.classes.size() ? escaped(review.classes[i]) : "<i>others</i>");
  };
  std::string text = "<table class=\"grid\">\n<tr><th></th>";
  for (std::size_t i = 0; i < review.confusion.size(); ++i) text += heading(i);
  for (std::size_t i = 0; i < review.confusion.size(); ++i) {
    const std::vector<Index>& counts = review.confusion[i];
    const Index all = std::max<Index>(std::reduce(counts.begin(), counts.end()), 1);
    text += "</tr>\n<tr>" + heading(i);
    for (const Index count : counts)
      text += fmt::format("<td style=\"background:rgb(60 135 230 / {}%)\">{}</td>",
                          60 * count / all, count > 0 ? std::to_string(count) : "");
  }
  return text + "</tr>\n</table>\n";
}

}  // namespace sparsetrain::html
