#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/checksum.hpp"
#include "model/safetensors.hpp"
#include "model/weights.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/saving.hpp"

// A network's tensors in a safetensors file, as models and checkpoints both hold them. They move a
// block at a time. A `prefix` goes before their names.

namespace sparsetrain {

// The metadata keys that tell the two apart, and both from an index.
inline constexpr const char* kModelKey = "sparsetrain";
inline constexpr const char* kCheckpointKey = "sparsetrain_checkpoint";
inline constexpr const char* kIndexKey = "sparsetrain_index";

/// A checkpoint's last tensor: the text of the checksum of all the others.
inline constexpr const char* kTensorsChecksum = "tensors_checksum";

/// Its message is the name of a tensor that holds NaN or infinity.
class NotFinite : public Error {
 public:
  using Error::Error;
};

void lay_out(SafetensorsHeader& header, const std::vector<Tensor>& tensors,
             const std::string& prefix = {});

/// Writes the tensors' values in order: of the table, the rows of `share`. Throws NotFinite.
void write_tensors(const ByteWriter& write, const std::vector<Tensor>& tensors,
                   const WeightSource& source, Ownership share = {});

/// Every failure is an InputError that names the file.
class TensorFile {
 public:
  explicit TensorFile(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  const InputFile& input() const { return file_; }
  const SafetensorsHeader& header() const { return header_; }
  bool is_checkpoint() const { return header_.metadata.contains(kCheckpointKey); }
  const SafetensorsHeader::Entry& entry(const std::string& tensor) const;
  bool holds_bf16(const std::string& tensor) const { return entry(tensor).type == "BF16"; }

  /// Checks the tensors' types, shapes and values, and adds them to the checksum.
  void check(const std::vector<Tensor>& tensors, Checksum& checksum,
             const std::string& prefix = {}) const;

  void check_shape(const Tensor& tensor, const std::string& stored_name) const;
  void check_values(const Tensor& tensor, std::span<const float> values,
                    const std::string& prefix = {}) const;

  void read(const std::string& tensor, Index offset, std::span<std::byte> bytes) const;

 private:
  InputFile file_;
  SafetensorsHeader header_;
};

/// Tells a model, bare weights or a checkpoint from any other.
std::string fingerprint_of(const TensorFile& file);

/// The tensors of a file that outlives it.
class StoredTensors final : public WeightSource {
 public:
  explicit StoredTensors(const TensorFile& file, std::string prefix = {})
      : file_(file), prefix_(std::move(prefix)) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override;

 private:
  const TensorFile& file_;
  std::string prefix_;
};

}  // namespace sparsetrain
