#include "model/id_tensors.hpp"

#include <algorithm>

#include "base/array.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "base/utf8.hpp"

namespace sparsetrain {
namespace {

template <class Ids>
std::string terminated(const Ids& ids) {
  std::string bytes;
  for (Index i = 0; i < static_cast<Index>(ids.size()); ++i) {
    bytes.append(ids[i]).push_back('\0');
  }
  return bytes;
}

}  // namespace

bool has_class_tensor(const Network& network) {
  constexpr std::size_t kMostInHeader = 10'000'000;
  std::size_t bytes = 0;
  for (const std::string& name : network.classes) bytes += name.size() + 1;
  return bytes > kMostInHeader || !std::ranges::all_of(network.classes, is_utf8);
}

void validate_ids(const Network& network) {
  const auto require_storable = [](std::string_view id) {
    if (id.find('\0') == std::string_view::npos) return;
    refuse("a model cannot keep the name {}, which holds a 0 byte. Rename it.", shown_name(id));
  };
  const auto require_ids = [&](const IdList* ids, Index count, std::string_view what) {
    if (ids == nullptr) return;
    if (ids->size() != count || count == 0)
      refuse("{} ids do not go with {} {}.", ids->size(), count, what);
    if (ids->text().find('\0') == std::string::npos) return;
    for (Index i = 0; i < count; ++i) require_storable((*ids)[i]);
  };
  require_ids(network.encoding.feature_ids.get(), network.features, "features");
  require_ids(network.encoding.output_ids.get(), network.has_classes() ? 0 : network.label_columns,
              "label columns");
  if (has_class_tensor(network)) std::ranges::for_each(network.classes, require_storable);
}

IdTensors::IdTensors(const Network& network) {
  const Encoding& encoding = network.encoding;
  if (encoding.feature_ids) {
    bytes_by_name_.emplace_back(kFeatureIdsTensor, terminated(*encoding.feature_ids));
  }
  if (has_class_tensor(network)) {
    bytes_by_name_.emplace_back(kOutputIdsTensor, terminated(network.classes));
  } else if (encoding.output_ids && !encoding.shares_items()) {
    bytes_by_name_.emplace_back(kOutputIdsTensor, terminated(*encoding.output_ids));
  }
}

void IdTensors::lay_out(SafetensorsHeader& header) const {
  for (const auto& [name, bytes] : bytes_by_name_) {
    header.append(name, "U8", {std::ssize(bytes)}, std::ssize(bytes));
  }
}

void IdTensors::write_to(const ByteWriter& write) const {
  for (const auto& [name, bytes] : bytes_by_name_) write(bytes);
}

void IdTensors::add_to(Checksum& checksum) const {
  for (const auto& [name, bytes] : bytes_by_name_) checksum.add(bytes);
}

std::shared_ptr<const IdList> read_id_tensor(const TensorFile& file, const std::string& name) {
  const auto found = file.header().tensors.find(name);
  if (found == file.header().tensors.end() || found->second.type != "U8" ||
      found->second.shape != std::vector{found->second.bytes}) {
    refuse("it lacks a tensor of bytes named {:?}. Use another copy.", name);
  }
  require_memory(8 * static_cast<double>(found->second.bytes), "its list of ids",
                 "Use a machine with more memory.");
  std::string bytes;
  reserve_on_huge_pages(bytes, found->second.bytes);
  bytes.resize(found->second.bytes);
  file.read(name, 0, std::as_writable_bytes(std::span(bytes)));
  std::optional<IdList> ids = IdList::from_terminated(std::move(bytes));
  if (!ids) refuse("the ids in {:?} are cut short or repeat. Use another copy.", name);
  return std::make_shared<IdList>(std::move(*ids));
}

}  // namespace sparsetrain
