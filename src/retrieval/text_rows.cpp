// Tables of candidates and lists of items, which are read as text and not as features.

#include "base/errors.hpp"
#include "fit/prediction_blocks.hpp"
#include "io/formats.hpp"
#include "io/no_rows.hpp"
#include "io/tables/arrow_tables.hpp"
#include "serve/scorer.hpp"
#include "sparsetrain/retrieval.hpp"

namespace sparsetrain {
namespace {

/// The cells of a table's columns that a model takes, row after row, and any ids.
struct TextRows {
  TextRows(parsing::TableSource& source, const serve::FieldReader& model, const std::string& id)
      : file(source.layout().file) {
    const parsing::TableLayout& layout = source.layout();
    parsing::CellWork work;
    for (Index field = 0; field < model.count(); ++field) {
      const std::optional<Index> column = layout.find_name(model.name(field));
      if (!column) continue;
      names.push_back(model.name(field));
      work.columns.push_back(*column);
    }
    if (names.empty()) {
      refuse_file(
          file, "it has none of the model's columns, such as {}. Give it a header that names them.",
          shown_name(model.name(0)));
    }
    if (!id.empty()) work.columns.push_back(layout.find_one("--id", id));
    work.parse = [](const parsing::Cells&, Index) {};
    work.merge = [&](const parsing::Cells& batch, Index, Index) {
      for (Index row = 0; row < batch.rows(); ++row) {
        for (std::size_t i = 0; i < batch.columns.size(); ++i)
          (i < names.size() ? cells : ids).emplace_back(batch.columns[i][row]);
      }
    };
    source.read(work);
  }

  Index rows() const { return std::ssize(cells) / std::ssize(names); }

  std::vector<Field> fields(Index first, Index count) const {
    std::vector<Field> some;
    for (Index i = first * std::ssize(names); i < (first + count) * std::ssize(names); ++i)
      some.push_back({names[i % std::ssize(names)], std::string_view(cells[i])});
    return some;
  }

  std::string file;
  std::vector<std::string> names;
  std::vector<std::string> cells;
  std::vector<std::string> ids;
};

void require_table_model(const Predictor& model, const RetrievalOptions& options) {
  if (model.fields() == 0)
    refuse_file(model.state().name(),
                "--context is for a model of a table, and this is none. Leave it out.");
  if (options.top_k > 0 || options.approximate || options.only || !options.except.empty())
    refuse(
        "--context scores every candidate, and ranks no outputs. Leave --top-k and its filters "
        "out.");
}

Predictions score_rows(const Predictor& model, const TextRows& context, const TextRows& candidates,
                       const RetrievalOptions& options) {
  if (context.rows() != 1)
    refuse_file(context.file,
                "it has {} rows, and a context is one. Give the row that all candidates share.",
                context.rows());
  const std::vector<Field> shared = context.fields(0, 1);
  Workspace workspace;
  PredictionBlocks blocks({.rows = candidates.rows(),
                           .outputs = model.outputs(),
                           .schema = model.schema(),
                           .logits = options.logits},
                          false, options.on_block, candidates.file);
  blocks.add(candidates.rows(), [&](Index first, Predictions& block) {
    if (!candidates.ids.empty())
      block.row_ids.assign(candidates.ids.begin() + first,
                           candidates.ids.begin() + first + block.rows);
    try {
      model.score_candidates(shared, candidates.fields(first, block.rows), block.rows, block.values,
                             workspace, {options.logits});
    } catch (const InputError& error) {
      refuse("{} with {}: {}", candidates.file, context.file, error.what());
    }
  });
  return std::move(blocks).finish();
}

}  // namespace

Predictions score_candidates(const Predictor& model, const std::filesystem::path& context,
                             const std::filesystem::path& candidates, const ColumnOptions& columns,
                             const RetrievalOptions& options) {
  require_table_model(model, options);
  parsing::TableHints hints = parsing::hints_from(columns);
  hints.has_free_text = true;
  for (Index field = 0; field < model.fields(); ++field)
    hints.names.emplace_back(model.field_name(field));
  const auto read = [&](const std::filesystem::path& path, bool with_ids) {
    std::optional<TextRows> rows;
    open_table(open_bytes(path), hints, [&](parsing::TableSource& source) {
      const std::string& known = model.state().network().encoding.table->id;
      const std::string id =
          columns.id.empty() && source.layout().find_name(known) ? known : columns.id;
      rows.emplace(source, model.state().fields(), with_ids ? id : "");
    });
    return std::move(rows).value();
  };
  return score_rows(model, read(context, false), read(candidates, true), options);
}

Predictions score_candidates(const Predictor& model, ArrowArrayStream* context,
                             ArrowArrayStream* candidates, const RetrievalOptions& options) {
  const auto open_context = parsing::hold_stream("the context", context);
  const auto open_candidates = parsing::hold_stream("the candidates", candidates);
  require_table_model(model, options);
  return score_rows(model, {*open_context(), model.state().fields(), ""},
                    {*open_candidates(), model.state().fields(), ""}, options);
}

std::vector<std::string> read_item_list(const Schema& model, const std::filesystem::path& path) {
  std::vector<std::string> items;
  const std::string& heading = encoding_of(model).log.item;
  try {
    open_table(open_bytes(path),
               {.names = {heading, "id", "item", "item_id"}, .names_have_spaces = true},
               [&](parsing::TableSource& source) {
                 const parsing::TableLayout& layout = source.layout();
                 const std::vector<Index> filled = layout.filled_columns();
                 const std::optional<Index> named =
                     layout.has_header() ? layout.find_name(heading) : std::nullopt;
                 if (!named && filled.size() != 1) {
                   refuse_file(
                       layout.file, "it has several columns. Save one item on each line{}.",
                       heading.empty() ? "" : ", or head the items' column " + shown_name(heading));
                 }
                 const Index column = named.value_or(filled.front());
                 // A first line that only looks like a header may be an item, and must not be lost.
                 const IdList* known = encoding_of(model).output_ids.get();
                 if (known != nullptr && known->find(layout.header[column]) >= 0)
                   items.emplace_back(layout.header[column]);
                 source.read({{column},
                              [](const parsing::Cells&, Index) {},
                              [&](const parsing::Cells& cells, Index, Index) {
                                for (const std::string_view cell : cells.columns[0]) {
                                  if (!cell.empty()) items.emplace_back(cell);
                                }
                              }});
               });
  } catch (const NoRows&) {
    return {};
  }
  return items;
}

}  // namespace sparsetrain
