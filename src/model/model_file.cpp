#include "model/model_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/errors.hpp"
#include "model/description.hpp"
#include "model/id_tensors.hpp"

namespace sparsetrain {
namespace {

constexpr int kNewestModelVersion = 3;
constexpr const char* kDescriptionChecksumField = "description_checksum";

/// The lowest under which no release misreads the model.
int version_for(const Network& network) {
  if (network.encoding.table || network.encoding.log != LogEncoding{} || network.tied ||
      network.log_counts || network.stated_only || network.table_precision != TablePrecision::kFp32)
    return 3;
  return network.encoding.hashing == Hashing::kIds && !network.encoding.hashes_spellings ? 2 : 1;
}

/// Of the description's other fields, written compactly with their keys in order.
std::string checksum_of_description(nlohmann::json description) {
  description.erase(kDescriptionChecksumField);
  return Checksum().add(description.dump()).text();
}

SafetensorsHeader header_for(const Network& network, const IdTensors& ids,
                             const Checksum& of_tensors) {
  nlohmann::json description = description_of(network);
  description["format_version"] = version_for(network);
  description["checksum"] = of_tensors.text();
  description[kDescriptionChecksumField] = checksum_of_description(description);
  SafetensorsHeader header;
  header.metadata[kModelKey] = description.dump();
  lay_out(header, network.tensors());
  ids.lay_out(header);
  return header;
}

void refuse_other_kinds(const TensorFile& file) {
  if (file.header().metadata.contains(kIndexKey))
    refuse_file(file.name(), "this is an index. Name its model, which lies beside it.");
  if (!file.is_checkpoint()) return;
  refuse_file(file.name(),
              "this is a checkpoint. Make a model of it with train --init and --epochs 0.");
}

/// A `direction` of 1 leads to the user's units, and one of -1 from them.
void convert_units(const Network& network, const Tensor& tensor, Index first_row, int direction,
                   std::span<float> values) {
  static const Units ones;
  const Units& inputs = tensor.is_table() ? network.encoding.feature_units : ones;
  const Units& outputs =
      tensor.layer + 1 == network.layers() ? network.encoding.target_units : ones;
  if (inputs.are_ones() && outputs.are_ones()) return;
  for (Index row = 0; row < std::ssize(values) / tensor.width; ++row) {
    const float factor = std::ldexp(1.0F, -direction * inputs.exponent_of(first_row + row));
    for (Index column = 0; column < tensor.width; ++column) {
      float& value = values[row * tensor.width + column] *= factor;
      if (!outputs.are_ones()) value = std::ldexp(value, direction * outputs.exponent_of(column));
    }
  }
}

}  // namespace

void InUserUnits::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  weights_.read(tensor, first_row, values);
  convert_units(network_, tensor, first_row, 1, values);
}

// The header comes first and holds the checksum, so the weights are read twice.
void write_model(const ByteWriter& write, const Network& network, const WeightSource& trained) {
  const InUserUnits weights(network, trained);
  const IdTensors ids(network);
  Checksum checksum;
  write_tensors([&](std::string_view bytes) { checksum.add(bytes); }, network.tensors(), weights);
  ids.add_to(checksum);
  write(header_for(network, ids, checksum).bytes());
  write_tensors(write, network.tensors(), weights);
  ids.write_to(write);
}

Index model_bytes(const Network& network) {
  const SafetensorsHeader header = header_for(network, IdTensors(network), Checksum());
  return std::ssize(header.bytes()) + header.data_bytes;
}

void ModelRecord::verify(std::string_view file, Checksum& weights) const {
  IdTensors(network).add_to(weights);
  if (weights.text() == checksum) return;
  refuse_file(file,
              "its weights do not match their checksum. Copy it again or, if you edited them, "
              "save them with no metadata and pass that file to train --init.");
}

void require_model(const TensorFile& file) {
  refuse_other_kinds(file);
  if (file.header().metadata.contains(kModelKey)) return;
  refuse_file(file.name(),
              "it holds bare weights, with no activation or classes. Make a model of them with "
              "train --init and --epochs 0.");
}

ModelRecord read_model_record(const TensorFile& file) {
  ModelRecord record;
  const auto read = [&](const nlohmann::json& description) {
    record = {described_network(description, file), description.at("checksum")};
    // Release 0.1 wrote no such field.
    if (description.contains(kDescriptionChecksumField) &&
        description.at(kDescriptionChecksumField) != checksum_of_description(description)) {
      refuse("it does not match its checksum. Copy the file again.");
    }
  };
  read_description(file.name(), file.header().metadata.at(kModelKey), kNewestModelVersion, read);
  return record;
}

ModelFile::ModelFile(const std::filesystem::path& path) : file_(path) {
  refuse_other_kinds(file_);
  if (is_described()) {
    open_described();
  } else {
    open_bare();
  }
}

void ModelFile::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  StoredTensors(file_).read(tensor, first_row, values);
  convert_units(network_, tensor, first_row, -1, values);
}

void ModelFile::open_described() {
  ModelRecord record = read_model_record(file_);
  Checksum checksum;
  file_.check(record.network.tensors(), checksum);
  record.verify(name(), checksum);
  network_ = std::move(record.network);
}

// The widths come from the biases, so that transposed weights are noticed and named.
void ModelFile::open_bare() {
  const auto& stored = file_.header().tensors;
  const auto has = [&](const Tensor& tensor) { return stored.contains(tensor.name()); };
  const auto leading_extent = [&](const Tensor& tensor) {
    const SafetensorsHeader::Entry& found = file_.entry(tensor.name());
    if (found.shape.empty() || found.shape[0] < 1 || found.shape[0] > found.bytes) {
      refuse_file(name(), "{} has the impossible shape {}. Save it again.", tensor.name(),
                  found.shape);
    }
    return found.shape[0];
  };
  network_.features = leading_extent({.layer = 0});
  if (file_.holds_bf16(Tensor().name())) network_.table_precision = TablePrecision::kBf16;
  for (int layer = 0; has({.layer = layer}); ++layer) {
    network_.hidden.push_back(leading_extent({.layer = layer, .role = Role::kBias}));
  }
  network_.task = Task::kRegression;  // It goes with any number of outputs.
  network_.label_columns = network_.hidden.back();
  network_.hidden.pop_back();
  if (has({.role = Role::kGamma})) {
    network_.norm = has({.role = Role::kMovingMean}) ? Norm::kBatch : Norm::kLayer;
  }

  const std::vector<Tensor> tensors = network_.tensors();
  Checksum unused;
  file_.check(tensors, unused);
  if (stored.size() != tensors.size()) {
    refuse_file(name(),
                "it has {} tensors, of which only {} are the weights, biases and norms of layers "
                "numbered 0, 1, 2 with no gaps. Renumber or remove the others.",
                stored.size(), tensors.size());
  }
}

}  // namespace sparsetrain
