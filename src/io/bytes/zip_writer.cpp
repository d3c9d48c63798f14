#include "io/bytes/zip_writer.hpp"

#include <zip.h>

#include <exception>

#include "base/bytes.hpp"
#include "base/errors.hpp"
#include "io/bytes/spill_buffer.hpp"

namespace sparsetrain {
namespace {

/// libzip goes back to fill in each member's header, so those writes are kept apart until the end.
struct ArchiveBytes {
  SpillBuffer<char> appended{"the archive"};
  std::vector<std::pair<Index, std::string>> rewritten{};
  Index position = 0;

  zip_int64_t serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_WRITABLE;
    if (command == ZIP_SOURCE_TELL_WRITE) return position;
    if (command == ZIP_SOURCE_SEEK_WRITE) {
      position = zip_source_seek_compute_offset(position, appended.size(), data, length, nullptr);
      return position < 0 ? -1 : 0;
    }
    if (command != ZIP_SOURCE_WRITE) return 0;
    const std::string_view bytes(static_cast<const char*>(data), length);
    const std::size_t overlap = std::min<std::size_t>(appended.size() - position, length);
    if (overlap > 0) rewritten.emplace_back(position, bytes.substr(0, overlap));
    appended.append(bytes.substr(overlap));
    position += std::ssize(bytes);
    return std::ssize(bytes);
  }

  void write_to(const ByteWriter& write) const {
    constexpr Index kBlock = 1 << 20;
    for (Index i = 0; i < divide_up(appended.size(), kBlock); ++i) {
      const Range range = piece(appended.size(), kBlock, i);
      Array<char> block = appended.read(range);
      for (const auto& [start, bytes] : rewritten) {
        for (Index at = std::max(start, range.begin);
             at < std::min(start + std::ssize(bytes), range.end); ++at) {
          block[at - range.begin] = bytes[at - start];
        }
      }
      write(bytes_in(block));
    }
  }
};

struct MemberBytes {
  const ZipMember& member;
  std::string_view ready = member.header;
  Index left = member.body_bytes;
  Index pieces = 0;

  zip_int64_t serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    if (command == ZIP_SOURCE_SUPPORTS) return ZIP_SOURCE_SUPPORTS_READABLE;
    if (command == ZIP_SOURCE_STAT) {
      auto* status = static_cast<zip_stat_t*>(data);
      status->size = member.header.size() + member.body_bytes;
      status->valid |= ZIP_STAT_SIZE;
    }
    if (command != ZIP_SOURCE_READ) return 0;
    while (ready.empty() && left > 0) left -= std::ssize(ready = member.body(pieces++));
    const std::size_t count = ready.copy(static_cast<char*>(data), length);
    ready.remove_prefix(count);
    return static_cast<zip_int64_t>(count);
  }
};

/// Keeps an exception from unwinding through libzip.
template <class Bytes>
struct GuardedSource {
  Bytes bytes;
  std::exception_ptr& thrown;

  zip_source_t* open() {
    const auto serve = [](void* state, void* data, zip_uint64_t length,
                          zip_source_cmd_t command) -> zip_int64_t {
      auto& self = *static_cast<GuardedSource*>(state);
      try {
        return command == ZIP_SOURCE_ERROR ? -1 : self.bytes.serve(data, length, command);
      } catch (...) {
        self.thrown = std::current_exception();
        return -1;
      }
    };
    return zip_source_function_create(serve, this, nullptr);
  }
};

}  // namespace

void pack_zip(std::span<const ZipMember> members, bool deflated, bool spills,
              const ByteWriter& write) {
  constexpr zip_uint32_t kFastest = 1;
  constexpr zip_uint16_t kFirstDayOf1980 = 1 << 5 | 1;
  std::exception_ptr thrown;
  GuardedSource<ArchiveBytes> packed{{}, thrown};
  if (spills) packed.bytes.appended.spill();
  std::vector<GuardedSource<MemberBytes>> sources;
  sources.reserve(members.size());
  std::unique_ptr<zip, decltype(&zip_discard)> archive(
      zip_open_from_source(packed.open(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw std::bad_alloc();
  for (const ZipMember& member : members) {
    sources.push_back({{member}, thrown});
    const zip_int64_t index =
        zip_file_add(archive.get(), member.name.c_str(), sources.back().open(), 0);
    if (index < 0 ||
        zip_set_file_compression(archive.get(), index, deflated ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                 kFastest) != 0 ||
        zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0) != 0) {
      fail("Cannot add {} to an archive: {}.", member.name, zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) {
    if (thrown) std::rethrow_exception(thrown);
    fail("Cannot pack an archive: {}.", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();
  packed.bytes.write_to(write);
}

}  // namespace sparsetrain
