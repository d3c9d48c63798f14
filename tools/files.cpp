// The commands that describe and convert files.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/json_output.hpp"
#include "tools/training_text.hpp"

namespace sparsetrain::command {
namespace {

void print_fact(std::string_view name, const std::string& value) {
  std::cout << printable(fmt::format("{:<13}{}\n", name, value));
}

void print_balance(const LabelSummary& labels, Index rows) {
  constexpr Index kShown = 10;
  print_fact("task", fmt::format("{}, {}", name_of(labels.task, kTaskNames),
                                 counted(labels.outputs, "output")));
  if (labels.unlabelled_rows > 0) print_fact("no label", counted(labels.unlabelled_rows, "row"));
  const auto& balance = labels.balance;
  const Index size = std::ssize(balance);
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return std::pair(-balance[i].second, i); });
  for (Index i = 0; i < std::min(size, kShown); ++i) {
    const auto& [name, count] = balance[order[i]];
    print_fact(i > 0 ? "" : "balance",
               fmt::format("{}: {} ({:.3g}%)", one_line(name), counted(count, "row"),
                           100 * static_cast<double>(count) / static_cast<double>(rows)));
  }
  if (size > kShown) {
    print_fact("", fmt::format("and {} more, the rarest with {}", fmt::group_digits(size - kShown),
                               counted(balance.back().second, "row")));
  }
}

void print_facts(const DataSummary& data) {
  print_fact("format", data.format);
  if (data.index_base) print_fact("index base", std::to_string(*data.index_base));
  print_fact("shape",
             fmt::format("{}, {}{}", counted(data.rows, "row"), counted(data.columns, "column"),
                         data.has_ids ? ", with ids" : ""));
  print_fact("non-zeros", fmt::format("{} (density {:.3g}%)", fmt::group_digits(data.nonzeros),
                                      100 * data.density()));
  if (!std::isnan(data.least)) {
    print_fact("values",
               fmt::format("{:.7g} to {:.7g}, sum {:.10g}", data.least, data.greatest, data.sum));
  }
  print_fact("row lengths",
             fmt::format("{} to {}, median {}; {}", data.shortest_row, data.longest_row,
                         data.median_row, counted(data.empty_rows, "empty row")));
  if (data.labels) print_balance(*data.labels, data.rows);
  if (data.training_bytes) {
    const double megabytes = (data.data_bytes + *data.training_bytes) / 1e6;
    print_fact("memory",
               fmt::format("{:.1f} {} to train the default network on the CPU, the data included",
                           megabytes < 1000 ? megabytes : megabytes / 1000,
                           megabytes < 1000 ? "MB" : "GB"));
  }
  for (const std::string& note : data.notes) print_fact("note", note);
}

void print_facts(const ModelSummary& model) {
  const bool is_bare = model.kind == ModelSummary::Kind::kBareWeights;
  const auto with_ids = [](bool has_ids) { return has_ids ? ", with ids" : ""; };
  print_fact("format", std::string(name_of(model.kind, kModelKindNames)));
  print_fact("features", fmt::format("{}{}{}", fmt::group_digits(model.schema.features),
                                     with_ids(model.has_feature_ids),
                                     model.hash_features > 0 ? ", hashed" : ""));
  if (model.index_base) print_fact("index base", std::to_string(*model.index_base));
  print_fact("network",
             is_bare ? fmt::format("hidden {}", model.network.hidden) : layers_text(model.network));
  print_fact("outputs",
             fmt::format("{}{}", fmt::group_digits(model.outputs), with_ids(model.has_output_ids)));
  if (!is_bare) print_fact("task", task_text(model.schema, model.loss));
  const std::vector<ColumnSummary> fields = model.schema.fields();
  for (const ColumnSummary& field : fields) {
    print_fact(&field == fields.data() ? "columns" : "",
               fmt::format("{}: {}", one_line(field.name), field.role));
  }
  print_fact("parameters", fmt::format("{}", fmt::group_digits(model.parameters)));
  if (model.kind == ModelSummary::Kind::kCheckpoint) {
    print_fact("run",
               fmt::format("{} after {} and {}", model.finished ? "finished" : "unfinished",
                           counted(model.steps, "step"), counted(model.epochs, "whole epoch")));
  }
}

}  // namespace

int inspect(const Arguments& arguments) {
  const std::optional<CommonFlags> flags = parse_inspect(arguments);
  if (!flags) return 0;
  const auto found = inspect_file(flags->data, flags->labels, flags->reading);
  if (const auto* data = std::get_if<DataSummary>(&found))
    Console(flags->quiet).warn(data->warnings);
  std::visit([&](const auto& summary) { flags->json ? print_json(summary) : print_facts(summary); },
             found);
  return 0;
}

int convert(const Arguments& arguments) {
  const std::optional<ConvertFlags> flags = parse_convert(arguments);
  if (!flags) return 0;
  const Conversion done =
      convert_file(flags->data, flags->output,
                   {flags->reading, flags->labels, flags->labels_output, flags->raw_names});
  Console console(flags->quiet);
  console.say(fmt::format("Saved {}: {}, {}, {}", flags->output, counted(done.rows, "row"),
                          counted(done.columns, "column"), counted(done.nonzeros, "non-zero")));
  if (!flags->labels_output.empty()) console.say("Saved " + flags->labels_output);
  for (const std::string& note : done.notes) console.say(note);
  console.warn(done.warnings);
  console.warn_of_formulas(done.marked_formulas);
  if (flags->json) print_json(done, flags->output, console.remarks());
  return 0;
}

}  // namespace sparsetrain::command
