#include "sparsetrain/dataset.hpp"

#include "dataset/dataset_info.hpp"

namespace sparsetrain {

Index Dataset::rows() const { return contents_->rows; }
Index Dataset::columns() const { return contents_->columns; }
Index Dataset::nonzeros() const { return contents_->nonzeros; }
Index Dataset::columns_read() const { return contents_->columns_read; }

const std::string& Dataset::format() const { return contents_->format; }
const std::vector<ColumnSummary>& Dataset::fields() const { return contents_->fields; }

Schema Dataset::schema() const {
  const LabelStats& labels = contents_->required_labels();
  Schema schema = schema_for(labels, contents_->task, columns(), contents_->is_for_model);
  Encoding encoding = contents_->encoding;
  if (schema.classes.empty()) encoding.output_ids = labels.column_ids;
  if (labels.headings) encoding.label_names = labels.headings;
  encoding.source.open_outputs = labels.columns > 0 && !labels.states_width;
  schema.encoding = std::make_shared<Encoding>(std::move(encoding));
  return schema;
}

std::string Dataset::task_reason() const { return contents_->task.reason; }

const std::vector<std::string>& Dataset::notes() const { return contents_->notes; }

const std::vector<std::string>& Dataset::warnings() const { return contents_->warnings; }

}  // namespace sparsetrain
