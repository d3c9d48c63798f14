#include "io/bytes/byte_source.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <vector>

#include "base/errors.hpp"
#include "io/bytes/decompression.hpp"
#include "io/bytes/scratch_file.hpp"
#include "io/bytes/zip_archive.hpp"
#include "io/no_rows.hpp"

namespace sparsetrain {
namespace {

template <class File>
ByteSource::Pull pull_from(const std::shared_ptr<File>& file, Index size) {
  return [file, size, offset = Index{0}](std::span<std::byte> bytes) mutable {
    const Index count = std::min(std::ssize(bytes), size - offset);
    file->read(std::exchange(offset, offset + count), bytes.first(count));
    return count;
  };
}

ByteSource bytes_of_regular_file(const std::filesystem::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  return {{.name = file->name(), .size = file->size(), .file = file},
          pull_from(file, file->size())};
}

ByteSource bytes_of_pipe(const std::filesystem::path& path) {
  std::FILE* opened = std::fopen(path.c_str(), "rbe");
  if (opened == nullptr) {
    refuse_file(path.string(), "cannot open it: {}. Check the path.", system_reason());
  }
  const std::shared_ptr<std::FILE> pipe(opened, [](std::FILE* file) { std::fclose(file); });
  return {{.name = path.string()}, [pipe, path](std::span<std::byte> bytes) {
            const std::size_t count = std::fread(bytes.data(), 1, bytes.size(), pipe.get());
            if (std::ferror(pipe.get()) != 0) {
              refuse_file(path.string(), "cannot read it: {}.", system_reason());
            }
            return static_cast<Index>(count);
          }};
}

bool starts_as_bzip2(ByteSource& source) {
  // Text may start with "BZh" too. The mark of the first block, or of the end, follows its size.
  const std::string_view start = source.peek(10);
  return start.starts_with("BZh") && start.size() == 10 &&
         (start.ends_with("1AY&SY") || start.ends_with("\x17rE8P\x90"));
}

/// pzstd starts with a frame that readers skip.
bool starts_as_zstd(ByteSource& source) {
  return source.starts_with("\x28\xB5\x2F\xFD") || source.starts_with("\x50\x2A\x4D\x18");
}

/// An archive whose first member is an array is left to the reader of .npz files.
bool starts_as_zipped_file(ByteSource& source) {
  constexpr Index kNameLength = 26;
  constexpr Index kName = 30;
  if (!source.starts_with(kZipMagic) || std::ssize(source.peek(kName)) < kName) return false;
  std::uint16_t length = 0;
  std::memcpy(&length, &source.peek(kName)[kNameLength], sizeof(length));
  return !source.peek(kName + length).ends_with(".npy");
}

ByteSource only_member(ByteSource source) {
  const auto archive = std::make_shared<ZipArchive>(std::move(source));
  if (archive->has("[Content_Types].xml"))
    refuse_file(archive->name(),
                "it is an Excel workbook, which is not read. Save its sheet as CSV.");
  std::vector<std::string> members = archive->members();
  std::erase_if(members, [](const std::string& name) {
    return name.ends_with('/') || name.starts_with("__MACOSX/");
  });
  if (members.size() != 1) {
    refuse_file(archive->name(),
                "this zip archive holds {} files. Unzip it, and name one of them or their folder.",
                members.size());
  }
  const auto member = std::make_shared<ByteSource>(archive->open(members.front()));
  return {{.name = archive->name(), .size = member->size(), .compression = "zip"},
          [archive, member](std::span<std::byte> bytes) { return member->read_some(bytes); }};
}

ByteSource unpacked(ByteSource source) {
  if (starts_as_zipped_file(source)) source = only_member(std::move(source));
  if (source.starts_with("\x1f\x8b")) {
    source = decompress(std::move(source), Compression::kGzip);
  } else if (starts_as_bzip2(source)) {
    source = decompress(std::move(source), Compression::kBzip2);
  } else if (starts_as_zstd(source)) {
    source = decompress(std::move(source), Compression::kZstd);
  } else if (source.starts_with("\xFD"
                                "7zXZ")) {
    source = decompress(std::move(source), Compression::kXz);
  }
  if (source.peek(1).empty()) {
    refuse_no_rows(source.name(), "the file is empty. Save or copy it again.");
  }
  return source;
}

}  // namespace

std::string ByteSource::describe(std::string_view format) const {
  return fmt::format("{}{}{}", format, facts_.compression.empty() ? "" : ", ", facts_.compression);
}

Index ByteSource::pull_all(std::span<std::byte> bytes) {
  Index filled = 0;
  while (!ended_ && filled < std::ssize(bytes)) {
    const Index count = pull_(bytes.subspan(filled));
    ended_ = count == 0;
    filled += count;
  }
  return filled;
}

std::string_view ByteSource::peek(Index count) {
  peeked_.erase(0, std::exchange(peeked_read_, 0));
  const Index held = std::ssize(peeked_);
  if (held < count && !ended_) {
    peeked_.resize(count);
    peeked_.resize(held + pull_all(std::as_writable_bytes(std::span(peeked_)).subspan(held)));
  }
  return std::string_view(peeked_).substr(0, count);
}

Index ByteSource::read_some(std::span<std::byte> bytes) {
  const std::size_t held = std::min(bytes.size(), peeked_.size() - peeked_read_);
  if (held > 0) std::memcpy(bytes.data(), peeked_.data() + peeked_read_, held);
  peeked_read_ += held;
  const Index count = static_cast<Index>(held) + pull_all(bytes.subspan(held));
  position_ += count;
  return count;
}

void ByteSource::read(std::span<std::byte> bytes) {
  if (read_some(bytes) == std::ssize(bytes)) return;
  refuse_file(name(), "the file is cut short at byte {}. Save or copy it again.", position_);
}

ByteSource open_bytes(const std::filesystem::path& path) {
  std::error_code absent;
  return unpacked(std::filesystem::is_fifo(path, absent) ? bytes_of_pipe(path)
                                                         : bytes_of_regular_file(path));
}

std::function<ByteSource()> reopenable(const std::filesystem::path& path) {
  if (std::error_code absent; !std::filesystem::is_fifo(path, absent))
    return [path] { return open_bytes(path); };
  const auto copy = std::make_shared<ScratchFile>();
  ByteSource pipe = bytes_of_pipe(path);
  std::vector<std::byte> buffer(std::size_t{1} << 20);
  while (const Index count = pipe.read_some(buffer)) copy->append(std::span(buffer).first(count));
  return [copy, name = pipe.name(), size = pipe.position()] {
    return unpacked({{.name = name, .size = size}, pull_from(copy, size)});
  };
}

ByteSource bytes_in_memory(std::string name, std::string_view bytes) {
  return unpacked({{.name = std::move(name), .size = std::ssize(bytes)},
                   [bytes](std::span<std::byte> room) mutable {
                     const std::size_t count =
                         bytes.copy(reinterpret_cast<char*>(room.data()), room.size());
                     bytes.remove_prefix(count);
                     return static_cast<Index>(count);
                   }});
}

}  // namespace sparsetrain
