#include "dataset/packed_piece.hpp"

#include <cstring>

#include "base/bytes.hpp"

namespace sparsetrain {
namespace {

template <class T, class Type>
concept Is = std::is_same_v<std::remove_const_t<T>, Type>;

// Each type lists its fields once, for both directions.

void fields(Is<SparseMatrix> auto& matrix, const auto& each) {
  each(matrix.rows, matrix.columns, matrix.offsets, matrix.indices, matrix.values);
}

void fields(Is<Labels> auto& labels, const auto& each) {
  each(labels.file, labels.numbers, labels.matrix, labels.saved_sparse, labels.states_width,
       labels.names, labels.column_ids, labels.first_unlabelled, labels.could_be_lists,
       labels.spellings);
}

void fields(Is<std::pair<long double, std::string>> auto& spelling, const auto& each) {
  each(spelling.first, spelling.second);
}

void fields(Is<FileContents> auto& piece, const auto& each) {
  each(piece.format, piece.matrix, piece.labels, piece.index_base, piece.is_hashed,
       piece.states_width, piece.is_dense, piece.states_base, piece.skipped_spaces, piece.cut_line,
       piece.weights, piece.reading.notes, piece.reading.warnings, piece.groups,
       piece.whole_offsets, piece.unit_scales);
}

template <class T>
concept Plain = std::is_trivially_copyable_v<T>;

template <class T>
concept Sequence = requires(T list) { list.resize(0); };

template <class T>
concept Optional = requires(T maybe) { *maybe; };

struct Packer {
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T>) {
      bytes += bytes_in(std::span(&value, 1));
    } else if constexpr (Is<T, IdList>) {
      std::vector<std::string> ids(value.size());
      for (Index i = 0; i < value.size(); ++i) ids[i] = value[i];
      put(ids);
    } else if constexpr (Sequence<T>) {
      put(Index{std::ssize(value)});
      if constexpr (Plain<std::ranges::range_value_t<T>>) {
        bytes += bytes_in(value);
      } else {
        for (const auto& element : value) put(element);
      }
    } else if constexpr (Optional<T>) {
      put(static_cast<bool>(value));
      if (value) put(*value);
    } else {
      fields(value, [&](const auto&... all) { (put(all), ...); });
    }
  }

  std::string bytes;
};

struct Unpacker {
  void fill(std::span<std::byte> to) {
    if (!to.empty()) std::memcpy(to.data(), bytes.data(), to.size());
    bytes.remove_prefix(to.size());
  }

  template <class T>
  T take() {
    T value{};
    if constexpr (Plain<T>) {
      fill(std::as_writable_bytes(std::span(&value, 1)));
    } else if constexpr (Is<T, IdList>) {
      for (const std::string& id : take<std::vector<std::string>>()) value.add(id);
    } else if constexpr (Sequence<T>) {
      using Element = std::ranges::range_value_t<T>;
      value.resize(take<Index>());
      if constexpr (Plain<Element>) {
        fill(std::as_writable_bytes(std::span(value)));
      } else {
        for (Element& element : value) element = take<Element>();
      }
    } else if constexpr (Optional<T>) {
      using Held = std::remove_cvref_t<decltype(*value)>;
      if (!take<bool>()) return value;
      if constexpr (Is<T, std::optional<Held>>) {
        value = take<Held>();
      } else {
        value = std::make_shared<Held>(take<Held>());
      }
    } else {
      fields(value, [&]<class... All>(All&... all) { ((all = take<All>()), ...); });
    }
    return value;
  }

  std::string_view bytes;
};

}  // namespace

bool can_be_packed(const FileContents& piece) {
  return !piece.row_ids && !piece.column_ids && piece.reading.fields.empty();
}

std::string packed(const FileContents& piece) {
  Packer packer;
  // Room for the usual arrays saves copying them as the text grows.
  reserve_on_huge_pages(packer.bytes,
                        8 * piece.matrix.indices.size() + 48 * piece.matrix.rows + 1024);
  packer.put(piece);
  return std::move(packer.bytes);
}

FileContents unpacked_piece(std::string_view bytes) { return Unpacker{bytes}.take<FileContents>(); }

}  // namespace sparsetrain
