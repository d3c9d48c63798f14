#include "io/bytes/zip_archive.hpp"

#include <zip.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/growing_array.hpp"
#include "io/bytes/decompression.hpp"

namespace sparsetrain {
namespace {

[[noreturn]] void refuse_damaged(const std::string& name, std::string_view reason) {
  refuse_file(name, "the archive is damaged or cut short ({}). Save or copy it again.", reason);
}

Array<std::byte> read_to_end(ByteSource& source) {
  constexpr Index kStep = Index{1} << 16;
  GrowingArray<std::byte> bytes(source.name());
  while (bytes.size() == source.position()) source.read_some(bytes.extend(kStep));
  bytes.truncate(source.position());
  return bytes.take();
}

ByteSource bytes_of_member(const std::string& place, const std::shared_ptr<zip>& directory,
                           Index index, zip_flags_t flags, Index size) {
  zip_file_t* opened = zip_fopen_index(directory.get(), index, flags);
  if (opened == nullptr) refuse_damaged(place, zip_strerror(directory.get()));
  const std::shared_ptr<zip_file_t> member(opened,
                                           [directory](zip_file_t* file) { zip_fclose(file); });
  return {{.name = place, .size = size}, [place, member](std::span<std::byte> bytes) {
            const zip_int64_t count = zip_fread(member.get(), bytes.data(), bytes.size());
            if (count < 0) refuse_damaged(place, zip_file_strerror(member.get()));
            return static_cast<Index>(count);
          }};
}

/// Checks the CRC once the end is reached, as libzip does for what it unpacks itself.
ByteSource inflated_member(ByteSource packed, Index size, std::uint32_t expected) {
  const auto source =
      std::make_shared<ByteSource>(decompress(std::move(packed), Compression::kDeflate));
  return {{.name = source->name(), .size = size},
          [source, expected, crc = std::uint32_t{0}](std::span<std::byte> bytes) mutable {
            const Index count = source->read_some(bytes);
            crc = extend_crc(crc, bytes.first(count));
            if (count == 0 && crc != expected) refuse_damaged(source->name(), "CRC error");
            return count;
          }};
}

}  // namespace

ZipArchive::ZipArchive(ByteSource source)
    : name_(source.name()), in_memory_(source.file() == nullptr) {
  if (in_memory_) bytes_ = read_to_end(source);
  size_ = source.size().value_or(bytes_.size());
  directory_ = open_directory();
}

std::shared_ptr<zip> ZipArchive::open_directory() const {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = in_memory_ ? zip_source_buffer_create(bytes_.data(), size_, 0, &error)
                                    : zip_source_file_create(name_.c_str(), 0, -1, &error);
  if (zip* directory = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr) {
    return {directory, zip_discard};
  }
  zip_source_free(source);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  refuse_damaged(name_, reason);
}

bool ZipArchive::has(const std::string& member) const {
  return zip_name_locate(directory_.get(), member.c_str(), 0) >= 0;
}

std::vector<std::string> ZipArchive::members() const {
  std::vector<std::string> names;
  for (Index i = 0; i < zip_get_num_entries(directory_.get(), 0); ++i) {
    if (const char* member = zip_get_name(directory_.get(), i, 0)) names.emplace_back(member);
  }
  return names;
}

ByteSource ZipArchive::open(const std::string& member) const {
  constexpr zip_uint64_t kBestDeflateRatio = 1032;
  const std::string place = fmt::format("{}, member {}", name_, member);
  const std::shared_ptr<zip> directory = open_directory();  // libzip's are for one thread each.
  zip_stat_t status;
  if (zip_stat(directory.get(), member.c_str(), 0, &status) != 0) {
    refuse_damaged(name_, fmt::format("it has no member {}", member));
  }
  const bool deflated = status.comp_method == ZIP_CM_DEFLATE;
  if (status.encryption_method != ZIP_EM_NONE ||
      (!deflated && status.comp_method != ZIP_CM_STORE)) {
    refuse_file(place,
                "it is encrypted, or packed by a method other than deflate. Unzip it first.");
  }
  if (status.comp_size > static_cast<zip_uint64_t>(size_) ||
      status.size > status.comp_size * (deflated ? kBestDeflateRatio : 1)) {
    refuse_damaged(place, fmt::format("its header claims {} bytes, more than the file holds",
                                      std::max(status.size, status.comp_size)));
  }
  ByteSource stored = bytes_of_member(
      place, directory, static_cast<Index>(status.index), deflated ? ZIP_FL_COMPRESSED : 0,
      static_cast<Index>(deflated ? status.comp_size : status.size));
  if (!deflated) return stored;
  return inflated_member(std::move(stored), static_cast<Index>(status.size), status.crc);
}

}  // namespace sparsetrain
