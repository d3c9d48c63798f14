#include "report/html.hpp"

#include <fmt/format.h>

#include "sparsetrain/text.hpp"

namespace sparsetrain::html {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --ink: #1c2430; --soft: #5b6675; --rule: #d9dee5; --paper: #fff;
  --first: #1f6fd0; --second: #c2570c; --alarm: #fff3d6; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --soft: #9aa5b4; --rule: #39424f;
  --paper: #151a21; --first: #5ea3f5; --second: #f59b57; --alarm: #40330f; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin: 0; }
h2 { font-size: 1.15rem; margin: 2rem 0 0; }
p { color: var(--soft); margin: .2rem 0 .7rem; }
li { white-space: pre-wrap; }
section { overflow-x: auto; }
#warnings ul { background: var(--alarm); padding: .7rem 1rem .7rem 2rem; border-radius: 4px; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid var(--rule);
  max-width: 36rem; unicode-bidi: isolate; }
th { color: var(--soft); font-weight: 600; overflow-wrap: normal; }
.numbers td + td, .numbers th + th { text-align: right; white-space: nowrap; }
.bars td:last-child { width: 20rem; min-width: 5rem; }
.bars div { height: .8rem; background: var(--first); }
.grid td, .grid th { text-align: center; padding: .15rem .45rem; font-size: .85rem; max-width: 7rem; }
.grid td { white-space: nowrap; }
svg { width: 30rem; max-width: 100%; font-size: 12px; }
svg text { fill: var(--soft); }
svg line { stroke: var(--rule); }
svg polyline { fill: none; stroke: currentColor; stroke-width: 2; }
svg circle, svg g text { fill: currentColor; }
.first { color: var(--first); }
.second { color: var(--second); }
.reference { color: var(--soft); stroke-dasharray: 5 4; }
)";

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      safe += c;
    } else {
      safe += fmt::format("&#{};", int{c});
    }
  }
  return safe;
}

std::string page(std::string_view title, std::string_view html) {
  return fmt::format(R"({0}<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{1}</title>
<style>{2}</style>
<h1>{1}</h1>
{3}</html>
)",
                     kReportStart, escaped(title), kStyle, html);
}

std::string section(std::string_view id, std::string_view heading, std::string_view caption,
                    std::string_view html) {
  if (html.empty()) return "";
  return fmt::format("<section id=\"{}\">\n<h2>{}</h2>\n<p>{}</p>\n{}</section>\n", escaped(id),
                     escaped(heading), escaped(caption), html);
}

std::string list(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += fmt::format("<li>{}</li>\n", escaped(item));
  return text.empty() ? "" : fmt::format("<ul>\n{}</ul>\n", text);
}

std::string table(const std::vector<std::vector<std::string>>& rows, std::string_view style) {
  if (rows.size() < 2) return "";
  std::string text = fmt::format("<table class=\"{}\">\n", escaped(style));
  for (const std::vector<std::string>& row : rows) {
    text += "<tr>";
    for (const std::string& cell : row)
      text += fmt::format("<{0}>{1}</{0}>", &row == &rows.front() ? "th" : "td", escaped(cell));
    text += "</tr>\n";
  }
  return text + "</table>\n";
}

}  // namespace sparsetrain::html
