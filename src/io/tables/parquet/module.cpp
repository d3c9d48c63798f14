#include "io/tables/parquet/module.hpp"

#include <arrow/c/bridge.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <cstdio>

namespace {

/// Owns the file's reader, lets no exception reach C, and checks each batch, since the reader of
/// the C interface trusts its offsets.
class CheckedBatches final : public arrow::RecordBatchReader {
 public:
  CheckedBatches(std::unique_ptr<parquet::arrow::FileReader> file,
                 std::unique_ptr<arrow::RecordBatchReader> batches)
      : file_(std::move(file)), batches_(std::move(batches)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return batches_->schema(); }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    try {
      ARROW_RETURN_NOT_OK(batches_->ReadNext(batch));
      return *batch ? (*batch)->ValidateFull() : arrow::Status::OK();
    } catch (const std::exception& error) {
      return arrow::Status::IOError(error.what());
    }
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

arrow::Status export_file(const char* path, ArrowArrayStream* stream) {
  // Neither a whole row group nor a large batch is held, so a file of any size can be streamed.
  constexpr int kCellsABatch = 1 << 18;
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.OpenFile(path, false, pages));
  parquet::ArrowReaderProperties arrays(false);
  arrays.set_pre_buffer(false);
  arrays.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);  // Nanoseconds end in 2262.
  arrays.set_batch_size(std::clamp(
      kCellsABatch / std::max(builder.raw_reader()->metadata()->num_columns(), 1), 64, 4096));
  ARROW_ASSIGN_OR_RAISE(
      auto file, builder.memory_pool(arrow::system_memory_pool())->properties(arrays)->Build());
  ARROW_ASSIGN_OR_RAISE(auto batches, file->GetRecordBatchReader());
  return arrow::ExportRecordBatchReader(
      std::make_shared<CheckedBatches>(std::move(file), std::move(batches)), stream);
}

}  // namespace

bool sparsetrain_open_parquet(const char* path, ArrowArrayStream* stream, char* reason,
                              std::size_t capacity) noexcept {
  try {
    const arrow::Status status = export_file(path, stream);
    std::snprintf(reason, capacity, "%s", status.message().c_str());
    return status.ok();
  } catch (const std::exception& error) {
    std::snprintf(reason, capacity, "%s", error.what());
    return false;
  }
}
