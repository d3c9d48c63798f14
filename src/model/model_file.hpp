#pragma once

#include <filesystem>
#include <span>

#include "model/network.hpp"
#include "model/tensor_file.hpp"
#include "model/weights.hpp"

namespace sparsetrain {

/// Weights that outlive it, as they go with the user's units in place of the network's Units.
class InUserUnits final : public WeightSource {
 public:
  InUserUnits(const Network& network, const WeightSource& weights)
      : network_(network), weights_(weights) {}
  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

 private:
  const Network& network_;
  const WeightSource& weights_;
};

/// Equal models give equal bytes. Throws NotFinite before it writes any.
void write_model(const ByteWriter& write, const Network& network, const WeightSource& weights);

/// The size of that file.
Index model_bytes(const Network& network);

struct ModelRecord {
  /// Throws an InputError unless the checksum of its tensors, with its ids added, is the stored
  /// one.
  void verify(std::string_view file, Checksum& weights) const;

  Network network;
  std::string checksum;
};

/// Throws an InputError for a checkpoint or bare weights.
void require_model(const TensorFile& file);

/// Reads the description of a model that has one, and no weights. Throws an InputError.
ModelRecord read_model_record(const TensorFile& file);

/// A saved model, or bare weights from another framework. The constructor checks all of it, the
/// checksum included, and throws an InputError.
class ModelFile final : public WeightSource {
 public:
  explicit ModelFile(const std::filesystem::path& path);

  const TensorFile& file() const { return file_; }
  const std::string& name() const { return file_.name(); }

  /// False for bare weights, of whose network only the widths and the norm are known.
  bool is_described() const { return file_.header().metadata.contains(kModelKey); }
  const Network& network() const { return network_; }

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

 private:
  void open_described();
  void open_bare();

  TensorFile file_;
  Network network_;
};

}  // namespace sparsetrain
