#include <fmt/format.h>

#include <algorithm>

#include "io/bytes/byte_sink.hpp"
#include "io/bytes/zip_archive.hpp"
#include "io/bytes/zip_writer.hpp"
#include "io/formats/dense_npy.hpp"
#include "io/formats/sparse_npz.hpp"
#include "tests/fuzz/targets.hpp"

namespace sparsetrain::fuzz {
namespace {

constexpr std::string_view kNextMember = "\n@@";

template <class T>
std::string npy_bytes(std::string_view type, const std::vector<Index>& shape,
                      const std::vector<T>& values) {
  return npy_header(type, shape)
      .append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

std::string in_fortran_order(std::string array) {
  return array.replace(array.find("False"), 5, "True ");
}

std::string compressed_bytes(std::string_view bytes, std::string_view ending) {
  const std::filesystem::path path = scratch_path(fmt::format("seed.{}", ending));
  ByteSink file(path);
  file.append(bytes);
  file.commit();
  return file_bytes(path);
}

void read_array(std::string_view bytes) {
  NpyReader array(bytes_in_memory("x.npy", bytes));
  if (!array.holds_text()) return require_finished(read_dense_rows(array));
  for (Index i = 0; i < array.count(); ++i) array.read_text();
}

std::vector<std::string> array_seeds() {
  const std::string floats = npy_bytes<float>("<f4", {2, 3}, {1, 0, 2, 0, 0, -3});
  const std::string halves = npy_bytes<std::uint16_t>(">f2", {2, 2}, {0x3C, 0, 0x100, 0xC0});
  return {floats,
          in_fortran_order(floats),
          in_fortran_order(halves),
          npy_bytes<double>("<f8", {3}, {0.5, 0, 7}),
          npy_bytes<Index>("<i8", {1, 2}, {-4, 9}),
          npy_bytes<char>("|b1", {2, 1}, {1, 0}),
          npy_bytes<char>("|S2", {2}, {'a', 0, 'b', 'c'}),
          npy_bytes<char32_t>("<U2", {2}, {U'a', 0xE9, 0x20AC, 0x1F600}),
          compressed_bytes(floats, "gz") + compressed_bytes("", "gz"),
          compressed_bytes(floats, "bz2")};
}

/// Of members that are each kNextMember, a name, a line break and its bytes.
std::string zipped_members(std::string_view bytes, bool deflated) {
  constexpr std::size_t kMostMembers = 8;
  std::vector<ZipMember> members{{"Other.npy", "-"}};
  while (bytes.starts_with(kNextMember) && members.size() < kMostMembers) {
    bytes.remove_prefix(kNextMember.size());
    const std::string_view member = bytes.substr(0, bytes.find(kNextMember));
    bytes.remove_prefix(member.size());
    const std::size_t line = member.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
    if (line > 16) continue;
    const std::string name = fmt::format("{}.npy", member.substr(0, line));
    if (std::ranges::count(members, name, &ZipMember::name) > 0) continue;
    members.push_back({name, std::string(member.substr(line + 1))});
  }
  std::string archive;
  pack_zip(members, deflated, false, [&](std::string_view packed) { archive += packed; });
  return archive;
}

void read_archive(std::string_view bytes) {
  require_finished(read_npz(bytes_in_memory("x.npz", bytes)).matrix);
}

// Packing here keeps the CRCs right.
void read_members(std::string_view bytes) { read_archive(zipped_members(bytes, false)); }

std::vector<std::string> member_seeds() {
  const auto member = [](std::string_view name, const std::string& array) {
    return fmt::format("{}{}\n{}", kNextMember, name, array);
  };
  const auto list = [&](std::string_view name, const std::vector<std::int32_t>& values) {
    return member(name, npy_bytes("<i4", {std::ssize(values)}, values));
  };
  const auto start = [&](const char* format, const std::vector<Index>& shape,
                         const std::vector<Index>& data_shape) {
    return member("format", npy_header("|S3", {}) + format) +
           member("shape", npy_bytes("<i8", {std::ssize(shape)}, shape)) +
           member("data", npy_bytes<float>("<f4", data_shape, {1, 0, -2, 2}));
  };
  const std::string coords = npy_bytes<Index>("<i8", {2, 4}, {1, 0, 1, 1, 0, 1, 1, 1});
  const std::string blocks = start("bsr", {2, 4}, {2, 1, 2});
  return {start("csr", {2, 4}, {4}) + list("indptr", {0, 1, 4}) + list("indices", {3, 2, 0, 2}),
          start("csr", {5}, {4}) + list("indptr", {0, 4}) + list("indices", {0, 1, 2, 4}),
          start("csc", {4, 2}, {4}) + list("indptr", {0, 1, 4}) + list("indices", {3, 2, 0, 2}),
          start("coo", {2, 4}, {4}) + list("row", {1, 0, 1, 1}) + list("col", {3, 2, 0, 0}),
          start("coo", {2, 2}, {4}) + member("coords", coords),
          start("coo", {2, 2}, {4}) + member("coords", in_fortran_order(coords)),
          blocks + list("indptr", {0, 1, 2}) + list("indices", {1, 0}),
          start("dia", {3, 2}, {2, 2}) + list("offsets", {-1, 1})};
}

std::vector<std::string> archive_seeds() {
  const std::string csr = member_seeds().front();
  return {zipped_members(csr, false), zipped_members(csr, true),
          compressed_bytes(zipped_members(csr, false), "gz")};
}

}  // namespace

std::vector<Target> binary_targets() {
  return {{"npy", read_array, array_seeds},
          {"npz", read_members, member_seeds},
          {"zip", read_archive, archive_seeds}};
}

}  // namespace sparsetrain::fuzz
