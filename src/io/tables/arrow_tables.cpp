#include "io/tables/arrow_tables.hpp"

#include <algorithm>
#include <deque>

#include "io/no_rows.hpp"
#include "io/tables/arrow_cells.hpp"
#include "io/tables/parquet/module.hpp"
#include "modules/modules.hpp"

namespace sparsetrain::parsing {
namespace {

using Batch = std::shared_ptr<const ArrowArray>;

/// An empty struct of the C interface, which is released with its last owner.
template <class Struct>
std::shared_ptr<Struct> owned() {
  return {new Struct{}, [](Struct* held) {
            const std::unique_ptr<Struct> memory(held);
            if (held->release != nullptr) held->release(held);
          }};
}

class ArrowStream {
 public:
  ArrowStream(std::string name, ArrowArrayStream& stream) : name_(std::move(name)) {
    *stream_ = stream;
    stream.release = nullptr;
  }

  std::vector<ArrowColumn> columns() const {
    const auto schema = owned<ArrowSchema>();
    check(stream_->get_schema(stream_.get(), schema.get()));
    if (std::string_view(schema->format) != "+s")
      refuse_file(name_, "it is a single array. Give a table.");
    return columns_of(*schema);
  }

  /// Null at the end.
  Batch next() const {
    for (;;) {
      const auto batch = owned<ArrowArray>();
      check(stream_->get_next(stream_.get(), batch.get()));
      if (batch->release == nullptr) return nullptr;
      if (batch->length > 0) return batch;
    }
  }

 private:
  void check(int status) const {
    if (status == 0) return;
    const char* reason = stream_->get_last_error(stream_.get());
    refuse_file(name_, "Arrow cannot read it: {:?}. Save or copy it again.",
                reason == nullptr ? "" : reason);
  }

  std::string name_;
  std::shared_ptr<ArrowArrayStream> stream_ = owned<ArrowArrayStream>();
};

class ArrowTable final : public TableSource {
 public:
  ArrowTable(const std::string& name, std::string format, std::vector<ArrowColumn> columns,
             std::function<Batch()> next)
      : columns_(std::move(columns)), next_(std::move(next)) {
    layout_ = {.file = name,
               .format = std::move(format),
               .record_noun = "row",
               .width = std::ssize(columns_)};
    for (const ArrowColumn& column : columns_) {
      if (column.is_vector) layout_.vectors.push_back(layout_.header.size());
      layout_.header.fields.emplace_back(trimmed(column.name));
    }
    layout_.name_columns();
    rest_.batch = next_();
    if (!rest_.batch || columns_.empty())
      refuse_no_rows(name, "it has no rows or no columns. Save it again.");
    rest_.rows = {0, rest_.batch->length};
    std::string room;
    for (Index row = 0; row < std::min(rest_.rows.end, rows_a_slice()); ++row) {
      SampleRecord& record = layout_.sample.emplace_back(SampleRecord{.line = row});
      for (const ArrowColumn& column : columns_)
        record.fields.emplace_back(column.spell ? column.spell(*rest_.batch, row, room) : "");
    }
  }

  Index threads() const override { return threads_; }

  Index read(const CellWork& work) override {
    for (const Index column : work.columns) {
      if (columns_[column].spell) continue;
      refuse_file(layout_.file,
                  "column {} has a type that is not read ({:?} in Arrow's C interface), such as a "
                  "map or a list of lists. Give --ignore {}, or flatten it.",
                  shown_name(layout_.names[column]), columns_[column].type,
                  layout_.argument_for(column));
    }
    std::vector<Slice> slices(threads_);
    std::deque<Cells> cells(threads_);
    const auto take = [&](Index thread) {
      return (!work.goes_on || work.goes_on()) && take_slice(slices[thread]);
    };
    const auto parse = [&](Index thread) {
      spell(slices[thread], work.columns, cells[thread]);
      if (work.parse) work.parse(cells[thread], thread);
    };
    const auto merge = [&](Index thread, Index stage) {
      if (work.merge) work.merge(cells[thread], thread, stage);
    };
    run_in_order(threads_, {take, parse, merge, work.stages});
    return 0;
  }

 private:
  struct Slice {
    Batch batch;
    Range rows;
    Index rows_before = 0;  ///< the batch
  };

  Index rows_a_slice() const { return std::clamp<Index>((1 << 15) / layout_.width, 16, 2048); }

  bool take_slice(Slice& slice) {
    if (rest_.rows.size() == 0) {
      const Batch batch = next_();
      if (!batch) return false;
      rest_ = {batch, {0, batch->length}, rest_.rows_before + rest_.rows.end};
    }
    slice = rest_;
    rest_.rows.begin = slice.rows.end = std::min(slice.rows.end, slice.rows.begin + rows_a_slice());
    return true;
  }

  void spell(const Slice& slice, std::span<const Index> wanted, Cells& cells) const {
    cells.clear(std::ssize(wanted));
    for (Index row = slice.rows.begin; row < slice.rows.end; ++row)
      cells.lines.push_back(slice.rows_before + row);
    std::string room;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      for (Index row = slice.rows.begin; row < slice.rows.end; ++row) {
        const std::string_view cell = columns_[wanted[i]].spell(*slice.batch, row, room);
        layout_.check_length(slice.rows_before + row, wanted[i], cell);
        cells.columns[i].push_back(cell.data() == room.data() ? cells.keep(cell) : cell);
      }
    }
  }

  std::vector<ArrowColumn> columns_;
  std::function<Batch()> next_;
  Slice rest_;
  Index threads_ = usable_cores();
};

}  // namespace

std::unique_ptr<TableSource> open_parquet(ByteSource source) {
  const std::string& name = source.name();
  if (source.file() == nullptr)
    refuse_file(name,
                "Parquet is read from its end, so it cannot be piped or packed again. Give the "
                ".parquet file itself.");
  const OpenedModule module = open_module("parquet");
  if (module.handle == nullptr) {
    refuse_file(name,
                "it is Parquet, and the module that reads it cannot be loaded ({}). Install Apache "
                "Arrow (pip install pyarrow, or libparquet-dev) and build sparsetrain again, or "
                "save the table as CSV.",
                module.problem);
  }
  ArrowArrayStream opened{};
  std::array<char, 512> reason{};
  auto* open = module.function<decltype(sparsetrain_open_parquet)>("sparsetrain_open_parquet");
  if (!open(name.c_str(), &opened, reason.data(), reason.size())) {
    refuse_file(name, "Arrow cannot read it as Parquet: {:?}. Save or copy it again.",
                reason.data());
  }
  const ArrowStream stream(name, opened);
  return std::make_unique<ArrowTable>(name, "Parquet", stream.columns(),
                                      [stream] { return stream.next(); });
}

std::function<std::unique_ptr<TableSource>()> hold_stream(const std::string& name,
                                                          ArrowArrayStream* stream) {
  if (stream == nullptr || stream->release == nullptr)
    refuse_file(name, "its stream is null, or was released. Export it again.");
  const ArrowStream taken(name, *stream);
  const std::vector<ArrowColumn> columns = taken.columns();
  std::vector<Batch> batches;
  while (Batch batch = taken.next()) batches.push_back(std::move(batch));
  return [=] {
    return std::make_unique<ArrowTable>(name, "Arrow", columns,
                                        [batches, next = std::size_t{0}]() mutable {
                                          return next < batches.size() ? batches[next++] : nullptr;
                                        });
  };
}

}  // namespace sparsetrain::parsing
