#include "model/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/arithmetic.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "model/stored_json.hpp"

namespace sparsetrain {
namespace {

using Json = nlohmann::json;

constexpr Index kLengthBytes = 8;
constexpr Index kHeaderLimit = 100'000'000;  // The format's own limit.
constexpr const char* kMetadata = "__metadata__";

}  // namespace

SafetensorsHeader SafetensorsHeader::read(const InputFile& file) {
  Index length = 0;
  if (file.size() > kLengthBytes) file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length < 2 || length > kHeaderLimit) {
    refuse_file(file.name(), "this is not a safetensors file. Name one that train saved.");
  }
  constexpr double kCopiesOfText =
      8;  // The parsers make them, and the description is parsed twice.
  require_memory(kCopiesOfText * static_cast<double>(std::min(length, file.size())),
                 file.name() + ": its header", "It may be damaged: copy it again.");
  std::string text(std::min(length, file.size()), ' ');
  file.read(kLengthBytes, std::as_writable_bytes(std::span(text)));
  vet_stored_json(file.name(), "header", text, std::array{std::string_view(kMetadata)});

  SafetensorsHeader header;
  header.data_start = kLengthBytes + length;
  Index unclaimed = file.size() - header.data_start;
  try {
    const Json fields = Json::parse(text);
    for (const auto& [name, field] : fields.get_ref<const Json::object_t&>()) {
      if (name == kMetadata) {
        if (!field.is_null()) field.get_to(header.metadata);
        continue;
      }
      const auto [begin, end] = field.at("data_offsets").get<std::array<Index, 2>>();
      if (begin < 0 || end < begin || end > file.size() - header.data_start) {
        refuse_file(file.name(), "the file ends before tensor {:?} does. Copy it again.", name);
      }
      unclaimed -= end - begin;
      if (unclaimed < 0) refuse_file(file.name(), "its tensors overlap. Copy it again.");
      header.tensors[name] = {field.at("dtype"), field.at("shape"), begin, end - begin};
    }
  } catch (const Json::exception& error) {
    refuse_file(file.name(), "its header is damaged ({:?}). Copy it again.", error.what());
  }
  return header;
}

void SafetensorsHeader::append(const std::string& name, std::string type, std::vector<Index> shape,
                               Index bytes) {
  tensors[name] = {std::move(type), std::move(shape), data_bytes, bytes};
  data_bytes += bytes;
}

std::string SafetensorsHeader::bytes() const {
  Json fields = {{kMetadata, metadata}};
  for (const auto& [name, entry] : tensors) {
    fields[name] = {{"dtype", entry.type},
                    {"shape", entry.shape},
                    {"data_offsets", {entry.offset, entry.offset + entry.bytes}}};
  }
  std::string start = std::string(kLengthBytes, '\0') + fields.dump();
  // The format allows no gap after a bf16 table of odd size, so all move to keep the floats
  // aligned.
  const bool shifts = std::ranges::any_of(tensors, [](const auto& named) {
    return named.second.type == "BF16" && named.second.bytes % 4 != 0;
  });
  start.resize(round_up(std::ssize(start), 64) + (shifts ? 2 : 0), ' ');
  const Index length = std::ssize(start) - kLengthBytes;
  if (length > kHeaderLimit) fail("the model's description outgrows a 100 MB header.");
  std::memcpy(start.data(), &length, kLengthBytes);
  return start;
}

}  // namespace sparsetrain
