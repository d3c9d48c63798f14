#include "io/tables/table_plan.hpp"

#include <fmt/ranges.h>

#include <atomic>
#include <deque>

#include "io/no_rows.hpp"
#include "io/tables/column_profile.hpp"
#include "io/tables/headings.hpp"

namespace sparsetrain::parsing {
namespace {

std::vector<Index> places_of(const std::vector<std::string>& names, const TableLayout& layout) {
  std::vector<Index> places;
  for (const std::string& name : names) {
    const std::optional<Index> place = layout.find_name(name);
    if (!place) {
      refuse_file(
          layout.file,
          "it has no column {}, unlike the first part. Save all parts with the same columns.",
          shown_name(name));
    }
    places.push_back(*place);
  }
  return places;
}

/// A feature of its own for each amount would be learnt by heart.
constexpr Index kMinCountOfAmounts = 50;

/// A low count scores best on small tables, and a high one keeps large tables' models small.
Index default_min_count(Index rows) { return std::clamp<Index>(rows / 10'000, 2, 10); }

class Planner {
 public:
  Planner(TablePlan& plan, const TableParts& parts, const DataOptions& options)
      : plan_(plan), parts_(parts), options_(options), columns_(options.columns) {
    const Encoding* model = options.model ? &encoding_of(*options.model) : nullptr;
    if (model != nullptr && !model->table) {
      refuse_file(parts.name,
                  "it would be read as a table, but the model was not trained on one. Give data "
                  "like the training data.");
    }
    if (model != nullptr) plan.encoding = *model;
    look_at_first_part();
    options.model ? follow_model(options.model->features) : learn_encoding();
    plan.notes.insert(plan.notes.begin(), layout_.reading(plan.fields));
  }

 private:
  void look_at_first_part() {
    TableHints& hints = plan_.hints = hints_from(columns_);
    hints.has_free_text = true;
    if (const auto& table = plan_.encoding.table) {
      for (const TableColumn& column : table->columns) hints.names.push_back(column.name);
    }
    for_each_part([&](TableSource& source) { layout_ = source.layout(); },
                  [&] { return layout_.width == 0; });
    if (layout_.width == 0)
      refuse_file(parts_.name, "it has no rows. Check the path, or save it again.");
    if (parts_.count > 1) {
      hints.first_header = layout_.header.fields;
      hints.names = layout_.names;
      hints.header = layout_.has_header() ? std::nullopt : std::optional(false);
    }
    for (const std::string& name : layout_.names) plan_.fields.push_back({name});
  }

  void for_each_part(const TableUse& use, const std::function<bool()>& goes_on = nullptr) const {
    for (Index part = 0; part < parts_.count && (!goes_on || goes_on()); ++part) {
      try {
        parts_.open(part, plan_.hints, use);
      } catch (const NoRows&) {
        if (parts_.count == 1) throw;
      }
    }
  }

  std::string assign(Index column, std::string_view role) {
    ColumnSummary& field = plan_.fields[column];
    if (!field.role.empty() && field.role != role) {
      refuse_file(layout_.file, "column {} cannot be both {} and {}. Give it one role.",
                  shown_name(field.name), field.role, role);
    }
    field.role = role;
    return field.name;
  }

  std::vector<std::string> assign(std::string_view flag, const std::vector<std::string>& given,
                                  std::string_view role) {
    std::vector<std::string> names;
    for (const std::string& each : given) {
      for (const Index column : layout_.find(flag, each)) {
        if (plan_.fields[column].role != role) names.push_back(assign(column, role));
      }
    }
    return names;
  }

  std::string assign_one(std::string_view role, const std::string& given) {
    return given.empty() ? "" : assign(layout_.find_one(fmt::format("--{}", role), given), role);
  }

  void assign_side_columns() {
    const bool is_vw = columns_.format == DataFormat::kVw;
    const bool has_tags = is_vw && layout_.share_of(2, [](std::string_view) { return true; }) > 0;
    plan_.targets =
        assign("--target", is_vw ? std::vector<std::string>{"label"} : columns_.target, "target");
    plan_.weight = assign_one("weight", is_vw ? "weight" : columns_.weight);
    plan_.id = assign_one("id", has_tags ? "tag" : columns_.id);
    if (is_vw && !has_tags) assign(2, "ignored");
    plan_.group = assign_one("group", columns_.group);
    plan_.time = assign_one("time", columns_.time);
  }

  // A model of a file with no header goes by position, and allows for a target that was left out.
  std::optional<Index> place_in_file(const std::string& name) const {
    const Encoding& model = plan_.encoding;
    const Index width = model.table->width;
    if (width == 0) return layout_.has_header() ? layout_.find_name(name) : std::nullopt;
    const auto number_of = [](std::string_view digits) {
      return static_cast<Index>(whole_from(digits).value_or(0));
    };
    const Index targets = model.label_names ? model.label_names->size() : 0;
    const std::vector<Index> filled = layout_.filled_columns();
    if (layout_.width != width - targets &&
        (layout_.width < width || (!filled.empty() && filled.back() >= width))) {
      refuse_file(layout_.file,
                  "it has {}, but the model was trained on {} with no header. Give the same "
                  "columns in the same order, with or without the target.",
                  with_count(layout_.width, "column"), width);
    }
    Index place = number_of(name) - 1;
    for (Index i = 0; layout_.width < width && i < targets; ++i) {
      const Index target = number_of((*model.label_names)[i]);
      if (target == number_of(name)) return {};
      place -= target < number_of(name) ? 1 : 0;
    }
    return place >= 0 && place < layout_.width ? std::optional(place) : std::nullopt;
  }

  void follow_model(Index features) {
    const Encoding& model = plan_.encoding;
    plan_.features = features;
    assign_side_columns();
    for (const TableColumn& column : model.table->columns) {
      const std::optional<Index> place = place_in_file(column.name);
      if (!place) {
        refuse_file(layout_.file, "it has no column {}, which the model takes. {}",
                    shown_name(column.name),
                    layout_.has_header()
                        ? fmt::format("Its columns are {}. Name them as in the training data.",
                                      layout_.listed_names())
                        : "Give it a header with the names of the training data.");
      }
      plan_.fields[*place].role.clear();  // --id may name one of them.
      plan_.inputs.push_back(assign(*place, name_of(column.kind, kColumnKindNames)));
    }
    if (plan_.targets.empty() && model.label_names) {
      for (Index i = 0; i < model.label_names->size(); ++i) {
        const std::optional<Index> place = place_in_file(std::string((*model.label_names)[i]));
        if (place && plan_.fields[*place].role.empty())
          plan_.targets.push_back(assign(*place, "target"));
      }
      if (std::ssize(plan_.targets) < model.label_names->size()) plan_.targets.clear();
    }
    if (options_.skips_target) plan_.targets.clear();
    const auto inherit = [&](std::string& column, const std::string& name, std::string_view role) {
      if (!column.empty() || name.empty()) return;
      const std::optional<Index> place = place_in_file(name);
      if (place && plan_.fields[*place].role.empty()) column = assign(*place, role);
    };
    if (!model.table->is_vw) inherit(plan_.id, model.table->id, "id");
    if (!options_.skips_target) inherit(plan_.group, model.table->group, "group");
    if (options_.learns_values) inherit(plan_.time, model.table->time, "time");
    for (ColumnSummary& field : plan_.fields) {
      if (field.role.empty()) field.role = "ignored";
    }
    if (options_.learns_values && model.feature_ids) add_new_values();
  }

  void add_new_values() {
    const std::vector<TableColumn>& columns = plan_.encoding.table->columns;
    const std::deque<ColumnProfile> profiles = profile(plan_.inputs, columns);
    auto ids = std::make_shared<IdList>(*plan_.encoding.feature_ids);
    for (Index i = 0; i < std::ssize(columns); ++i)
      profiles[i].add_features(columns[i], i, min_count_for(profiles[i]), *ids);
    plan_.features = ids->size();
    plan_.encoding.feature_ids = std::move(ids);
  }

  Index min_count_for(const ColumnProfile& profile) const {
    if (columns_.min_count > 0) return columns_.min_count;
    if (profile.looks_like_amounts() && !is_id_heading(profile.column().name))
      return kMinCountOfAmounts;
    return profile.column().kind == ColumnKind::kVector ? 1 : default_min_count(rows_);
  }

  /// Amounts and dates in the manner of some countries would otherwise pass for categories or text.
  void check_spelling(std::vector<std::string>& cells, const TableColumn& column,
                      Index place) const {
    std::erase_if(cells, means_missing);
    const auto nearly_all = [&](auto test) {
      return !cells.empty() && 10 * std::ranges::count_if(cells, test) >= 9 * std::ssize(cells);
    };
    const auto grouped = std::ranges::find_if(cells, has_grouped_thousands);
    if (grouped != cells.end() &&
        nearly_all([](auto& cell) { return is_numeral(cell) || has_grouped_thousands(cell); })) {
      refuse_file(parts_.name,
                  "column {0} has numbers whose thousands are grouped, such as {1}. Write them as "
                  "in 1234.5 or, if they are no amounts, give --categorical {2} or --lists {2}.",
                  shown_name(column.name), shown_name(*grouped), layout_.argument_for(place));
    }
    if (column.kind == ColumnKind::kDate || !nearly_all(looks_like_date)) return;
    plan_.warnings.push_back(
        fmt::format("Column {} of {} looks like dates, such as {}, but is not read as dates. Write "
                    "them as in 2024-12-31 23:59, or give --categorical {}.",
                    shown_name(column.name), parts_.name, shown_name(cells.front()),
                    layout_.argument_for(place)));
  }

  std::vector<TableColumn> infer_kinds(const std::vector<std::string>& names) const {
    const Index wanted = std::clamp<Index>((1 << 19) / std::ssize(names), 30, 5000);
    constexpr std::size_t kLongestLook = 1 << 12;
    std::vector<std::vector<std::string>> first_cells(names.size());
    std::atomic<Index> rows = 0;
    const auto goes_on = [&] { return rows < wanted; };
    const auto keep = [&](const Cells& cells, Index, Index) {
      for (Index row = 0; row < cells.rows() && goes_on(); ++row, ++rows) {
        for (std::size_t i = 0; i < names.size(); ++i) {
          const std::string_view cell = cells.columns[i][row];
          const bool is_closed = cell.size() > kLongestLook && cell.ends_with(']');
          const std::size_t end =
              cell.size() > kLongestLook ? cell.find_last_of(", \x1F", kLongestLook) : cell.size();
          first_cells[i]
              .emplace_back(cell.substr(0, std::min(end, kLongestLook)))
              .append(is_closed ? "]" : "");
        }
      }
    };
    for_each_part(
        [&](TableSource& source) {
          source.read(
              {.columns = places_of(names, source.layout()), .merge = keep, .goes_on = goes_on});
        },
        goes_on);
    std::vector<TableColumn> columns;
    const std::vector<Index> places = places_of(names, layout_);
    for (std::size_t i = 0; i < names.size(); ++i) {
      std::optional<ColumnKind> given;
      for (const auto& [role, kind] : kColumnKindNames) {
        if (role == plan_.fields[places[i]].role) given = kind;
      }
      if (std::ranges::count(layout_.vectors, places[i]) > 0) given = ColumnKind::kVector;
      columns.push_back(infer_column(names[i], first_cells[i], given));
      if (!given || given == ColumnKind::kNumber)
        check_spelling(first_cells[i], columns.back(), places[i]);
    }
    return columns;
  }

  /// Reads the whole table. Each stage counts some of the columns, so that all threads have work.
  std::deque<ColumnProfile> profile(const std::vector<std::string>& names,
                                    const std::vector<TableColumn>& columns) {
    const Index count = std::ssize(columns);
    const Index stages = std::min<Index>(count, 32);
    std::deque<ColumnProfile> profiles;
    for (const TableColumn& column : columns) {
      const Index least_count = columns_.min_count > 0               ? columns_.min_count
                                : column.kind == ColumnKind::kVector ? 1
                                                                     : default_min_count(0);
      const bool hashes = options_.hash_features > 0;
      profiles.emplace_back(
          column, ColumnProfile::Limits{std::clamp<Index>((1 << 22) / count, 1 << 10, 1 << 15),
                                        hashes ? 0 : least_count, hashes});
    }
    rows_ = 0;
    const auto add = [&](const Cells& cells, Index, Index stage) {
      if (stage == 0) rows_ += cells.rows();
      for (Index i = stage; i < count; i += stages) {
        try {
          profiles[i].add(cells.columns[i]);
        } catch (const InputError& error) {
          refuse_file(parts_.name,
                      "column {} has too many different values: {} --hash-features 1000000 needs "
                      "no list of them, and --ignore leaves a column out.",
                      shown_name(names[i]), error.what());
        }
      }
    };
    for_each_part([&](TableSource& source) {
      source.read({.columns = places_of(names, source.layout()), .merge = add, .stages = stages});
    });
    return profiles;
  }

  /// Empty if the column is of use.
  std::string reason_to_ignore(const ColumnProfile& profile, Index place) const {
    if (profile.is_empty()) return "empty";
    if (!plan_.fields[place].role.empty()) return "";
    if (profile.is_constant()) return "constant";
    const TableColumn& column = profile.column();
    const std::string_view heading = layout_.header[place];
    const bool is_index = layout_.has_header() && is_index_heading(heading);
    const bool is_named_id = is_index || ends_in_word(heading, "id index");
    // The index of frames that were joined repeats, and can give away which frame a row is from.
    const bool numbers_rows =
        is_index && column.kind == ColumnKind::kNumber && (place == 0 || !heading.empty());
    if (numbers_rows || profile.counts_rows() ||
        (profile.all_differ() && (!column.has_knots() || is_named_id)))
      return "a row id";
    const Index min_count = min_count_for(profile);
    if (column.has_knots() || options_.hash_features > 0 || profile.has_frequent_value(min_count))
      return "";
    return fmt::format("no value occurs {} times", min_count);
  }

  void note_words(const ColumnProfile& profile, Index place) {
    const TableColumn& column = profile.column();
    if (profile.words() == 0) return;
    if (!profile.has_amounts()) {
      refuse_file(parts_.name,
                  "column {} has no numbers, but such as {}. Leave it out of --numeric.",
                  shown_name(column.name), shown_name(profile.first_word()));
    }
    plan_.warnings.push_back(
        fmt::format("Column {} of {} is {}, but has {} of other text, such as {} in row {}. Those "
                    "count as categories. Correct them, or give --categorical {}.",
                    shown_name(column.name), parts_.name, name_of(column.kind, kColumnKindNames),
                    with_count(profile.words(), "cell"), shown_name(profile.first_word()),
                    profile.first_word_row(), layout_.argument_for(place)));
  }

  void learn_encoding() {
    assign_side_columns();
    assign("--ignore", columns_.ignore, "ignored");
    std::vector<std::string> names;
    for (const ColumnSummary& field : plan_.fields) {
      if (field.role.empty()) names.push_back(field.name);
    }
    assign("--categorical", columns_.categorical, "categorical");
    assign("--numeric", columns_.numeric, "numeric");
    assign("--lists", columns_.lists, "list");
    assign("--text", columns_.text, "text");
    if (names.empty())
      refuse_file(parts_.name, "no column is left to learn from. It was read with {}.",
                  layout_.dialect.empty() ? with_count(layout_.width, "column") : layout_.dialect);
    const std::vector<Index> places = places_of(names, layout_);
    std::vector<TableColumn> columns = infer_kinds(names);
    std::deque<ColumnProfile> profiles = profile(names, columns);

    // The first rows of a sorted file can mislead.
    bool is_revised = false;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (profiles[i].is_mostly_amounts() || !plan_.fields[places[i]].role.empty()) continue;
      columns[i].kind = ColumnKind::kCategory;
      is_revised = true;
    }
    if (is_revised) {
      profiles.clear();
      profiles = profile(names, columns);
    }
    build_encoding(profiles, places);
  }

  void build_encoding(const std::deque<ColumnProfile>& profiles, const std::vector<Index>& places) {
    auto table =
        std::make_shared<TableEncoding>(TableEncoding{.id = plan_.id,
                                                      .is_vw = columns_.format == DataFormat::kVw,
                                                      .group = plan_.group,
                                                      .time = plan_.time});
    auto ids = std::make_shared<IdList>();
    const bool hashes = options_.hash_features > 0;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const ColumnProfile& profile = profiles[i];
      ColumnSummary& field = plan_.fields[places[i]];
      const bool is_sole_number =
          places.size() == 1 && profile.has_amounts() && !profile.is_constant();
      if (!is_sole_number) field.reason = reason_to_ignore(profile, places[i]);
      if (!field.reason.empty()) {
        field.role = "ignored";
        continue;
      }
      note_words(profile, places[i]);
      const Index min_count = min_count_for(profile);
      const TableColumn& column =
          table->columns.emplace_back(profile.fitted(min_count, field.role.empty()));
      const Index before = ids->size();
      if (!hashes) profile.add_features(column, std::ssize(plan_.inputs), min_count, *ids);
      field = {field.name, std::string(name_of(column.kind, kColumnKindNames)), "",
               ids->size() - before};
      plan_.inputs.push_back(field.name);
    }
    plan_.features = hashes ? options_.hash_features : ids->size();
    if (table->columns.empty() || plan_.features == 0) {
      const ColumnSummary& first = plan_.fields[places.front()];
      refuse_file(parts_.name,
                  "no column is left to learn from: {} is ignored ({}), as are any others. Give "
                  "more rows, or name a column's kind, as with --categorical.",
                  shown_name(first.name), first.reason);
    }
    if (!layout_.has_header()) {
      table->width = layout_.width;
      while (table->width > 1 && plan_.fields[table->width - 1].reason == "empty") --table->width;
    }
    Encoding& encoding = plan_.encoding = {.hashing = hashes ? Hashing::kIds : Hashing::kNone,
                                           .feature_ids = hashes ? nullptr : ids,
                                           .table = table};
    encoding.label_names = id_list_of(plan_.targets);
  }

  TablePlan& plan_;
  const TableParts& parts_;
  const DataOptions& options_;
  const ColumnOptions& columns_;
  TableLayout layout_;  ///< of the first part that has rows
  Index rows_ = 0;
};

}  // namespace

TablePlan::TablePlan(const TableParts& parts, const DataOptions& options) {
  const Planner planner(*this, parts, options);
}

std::vector<Index> TablePlan::columns_in(const TableLayout& layout) const {
  std::vector<std::string> names = inputs;
  names.insert(names.end(), targets.begin(), targets.end());
  for (const std::string& name : {weight, group, time, id}) {
    if (!name.empty()) names.push_back(name);
  }
  return places_of(names, layout);
}

}  // namespace sparsetrain::parsing
