#include "model/tensor_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "model/stored_json.hpp"

namespace sparsetrain {
namespace {

/// The real numbers of descriptions that can be huge or undefined.
constexpr std::array<std::string_view, 14> kUnboundedKeys{
    "absolute_error", "classes",  "epsilon",       "huber_delta", "knots",
    "least_badness",  "log_kept", "loss",          "loss_scale",  "lr",
    "metrics",        "seconds",  "squared_error", "weight_decay"};

bool holds_steps(const Tensor& tensor) { return tensor.slot == Slot::kLastSteps; }

const char* stored_type(const Tensor& tensor) {
  return holds_steps(tensor) ? "I32" : tensor.is_bf16 ? "BF16" : "F32";
}

std::vector<Index> stored_shape(const Tensor& tensor) {
  if (!tensor.is_matrix() || holds_steps(tensor) || tensor.slot == Slot::kRowMoment)
    return {tensor.size()};
  return {tensor.rows, tensor.width};
}

bool is_sound(const Tensor& tensor, std::span<const float> values) {
  // Counting, unlike stopping at the first, vectorises.
  return holds_steps(tensor) || std::count_if(values.begin(), values.end(),
                                              [](float x) { return !std::isfinite(x); }) == 0;
}

bool has_negative_square(const Tensor& tensor, std::span<const float> values) {
  return (tensor.slot == Slot::kSecondMoment || tensor.slot == Slot::kRowMoment ||
          tensor.role == Role::kMovingVariance) &&
         std::count_if(values.begin(), values.end(), [](float x) { return x < 0; }) > 0;
}

/// The bytes that a file has for these values. They lie in `values` or in `room`.
std::string_view stored_bytes(const Tensor& tensor, std::span<const float> values,
                              Array<Bf16>& room) {
  if (!tensor.is_bf16) return bytes_in(values);
  room.reserve(std::ssize(values));
  narrow_all(values, room.data());
  return bytes_in(std::span(room.data(), values.size()));
}

}  // namespace

void lay_out(SafetensorsHeader& header, const std::vector<Tensor>& tensors,
             const std::string& prefix) {
  for (const Tensor& tensor : tensors) {
    header.append(prefix + tensor.name(), stored_type(tensor), stored_shape(tensor),
                  tensor.size() * tensor.cell_bytes());
  }
}

void write_tensors(const ByteWriter& write, const std::vector<Tensor>& tensors,
                   const WeightSource& source, Ownership share) {
  Array<Bf16> room;
  for_each_block(
      tensors, source,
      [&](const Tensor& tensor, Index, std::span<const float> values) {
        if (!is_sound(tensor, values)) throw NotFinite(tensor.name());
        write(stored_bytes(tensor, values, room));
      },
      share);
}

TensorFile::TensorFile(const std::filesystem::path& path)
    : file_(path), header_(SafetensorsHeader::read(file_)) {
  for (const auto& [key, text] : header_.metadata) {
    if (key == kModelKey || key == kCheckpointKey)
      vet_stored_json(name(), "description", text, kUnboundedKeys);
  }
}

const SafetensorsHeader::Entry& TensorFile::entry(const std::string& tensor) const {
  const auto found = header_.tensors.find(tensor);
  if (found == header_.tensors.end()) {
    refuse_file(name(), "it has no tensor {}. {}", tensor,
                is_checkpoint() ? "Use another copy."
                                : "Name the tensors layers.0.weight, layers.0.bias, "
                                  "layers.1.weight and so on.");
  }
  return found->second;
}

void TensorFile::check(const std::vector<Tensor>& tensors, Checksum& checksum,
                       const std::string& prefix) const {
  double weights = 0;
  for (const Tensor& tensor : tensors) {
    check_shape(tensor, prefix + tensor.name());
    if (tensor.slot == Slot::kValue || tensor.slot == Slot::kRaw) weights += tensor.bytes();
  }
  // GPUs may hold more than the host can, but their memory takes addresses too.
  require_memory(weights, name() + ": its network", "Raise the limit of ulimit -v.",
                 address_space_left());
  Array<Bf16> room;
  for_each_block(tensors, StoredTensors(*this, prefix),
                 [&](const Tensor& tensor, Index, std::span<const float> values) {
                   check_values(tensor, values, prefix);
                   checksum.add(stored_bytes(tensor, values, room));
                 });
}

void TensorFile::check_values(const Tensor& tensor, std::span<const float> values,
                              const std::string& prefix) const {
  if (!is_sound(tensor, values)) {
    refuse_file(name(), "{}{} holds NaN or infinity. Use another copy.", prefix, tensor.name());
  }
  if (has_negative_square(tensor, values)) {
    refuse_file(name(), "{}{} holds a negative variance. Use another copy.", prefix, tensor.name());
  }
}

void TensorFile::check_shape(const Tensor& tensor, const std::string& stored_name) const {
  const SafetensorsHeader::Entry& found = entry(stored_name);
  if (found.type != stored_type(tensor)) {
    refuse_file(name(), "{} has type {:?}. Save it as {}.", stored_name, found.type,
                holds_steps(tensor) ? "int32"
                : tensor.is_bf16    ? "bfloat16"
                                    : "float32");
  }
  if (found.shape != stored_shape(tensor)) {
    refuse_file(name(),
                "{} has shape {}, which does not fit the rest of the model. Weights are "
                "[inputs, outputs]: transpose those of torch.nn.Linear.",
                stored_name, found.shape);
  }
  const Index row_bytes = tensor.width * tensor.cell_bytes();
  if (found.bytes / row_bytes != tensor.rows || found.bytes % row_bytes != 0) {
    refuse_file(name(), "{} does not have the size that its shape says. Copy the file again.",
                stored_name);
  }
}

void TensorFile::read(const std::string& tensor, Index offset, std::span<std::byte> bytes) const {
  const SafetensorsHeader::Entry& found = entry(tensor);
  if (offset + std::ssize(bytes) > found.bytes) {
    refuse_file(name(), "{} is shorter than the rest of the model says. Use another copy.", tensor);
  }
  file_.read(header_.data_start + found.offset + offset, bytes);
}

void StoredTensors::read(const Tensor& tensor, Index first_row, std::span<float> values) const {
  const std::string name = prefix_ + tensor.name();
  const Index first = first_row * tensor.width;
  if (!file_.holds_bf16(name))
    return file_.read(name, bytes_of<float>(first), std::as_writable_bytes(values));
  constexpr Index kCached = 1 << 16;
  std::vector<Bf16> room(std::min(std::ssize(values), kCached));
  for (Index done = 0; done < std::ssize(values); done += kCached) {
    const std::span block = std::span(room).first(std::min(kCached, std::ssize(values) - done));
    file_.read(name, bytes_of<Bf16>(first + done), std::as_writable_bytes(block));
    widen_all<Bf16>(block, &values[done]);
  }
}

// Models and checkpoints hold their tensors' checksum, so only bare weights are read whole.
std::string fingerprint_of(const TensorFile& file) {
  Checksum checksum;
  for (const auto& [key, text] : file.header().metadata) checksum.add(text);
  const bool is_bare = !file.is_checkpoint() && !file.header().metadata.contains(kModelKey);
  std::vector<std::byte> buffer;
  for (const auto& [name, entry] : file.header().tensors) {
    if (!is_bare && !name.ends_with(kTensorsChecksum)) continue;
    for (Index done = 0; done < entry.bytes; done += std::ssize(buffer)) {
      buffer.resize(std::min<Index>(entry.bytes - done, 1 << 20));
      file.read(name, done, buffer);
      checksum.add(buffer);
    }
  }
  return checksum.text();
}

}  // namespace sparsetrain
