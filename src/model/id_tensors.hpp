#pragma once

#include <memory>
#include <string>
#include <vector>

#include "encoding/id_list.hpp"
#include "model/network.hpp"
#include "model/tensor_file.hpp"

// Lists of ids in a model or a checkpoint: bytes, with a 0 after each id. They follow all other
// tensors, and so does their part of the checksum.

namespace sparsetrain {

inline constexpr const char* kFeatureIdsTensor = "feature_ids";
inline constexpr const char* kOutputIdsTensor = "output_ids";

/// Whether the class names are a tensor: JSON holds only UTF-8, and the header only so much.
bool has_class_tensor(const Network& network);

/// Throws an InputError unless each feature and output has one id, or none has, and
/// no id holds a 0 byte.
void validate_ids(const Network& network);

class IdTensors {
 public:
  explicit IdTensors(const Network& network);

  void lay_out(SafetensorsHeader& header) const;
  void write_to(const ByteWriter& write) const;
  void add_to(Checksum& checksum) const;

 private:
  std::vector<std::pair<std::string, std::string>> bytes_by_name_;
};

/// Throws an InputError that does not name the file.
std::shared_ptr<const IdList> read_id_tensor(const TensorFile& file, const std::string& name);

}  // namespace sparsetrain
