#include "io/tables/arrow_cells.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "encoding/cells.hpp"
#include "kernels/math/range.hpp"

namespace sparsetrain::parsing {
namespace {

// The next three count from the start of the buffers, before the array's offset.

template <class T>
T stored_at(const ArrowArray& array, Index buffer, Index i) {
  T value;
  std::memcpy(&value, static_cast<const char*>(array.buffers[buffer]) + i * Index{sizeof(T)},
              sizeof(T));
  return value;
}

bool bit_at(const ArrowArray& array, Index buffer, Index i) {
  return (stored_at<std::uint8_t>(array, buffer, i / 8) >> i % 8 & 1) != 0;
}

std::string_view bytes_at(const ArrowArray& array, Index buffer, Index start, Index size) {
  return size == 0
             ? ""
             : std::string_view(static_cast<const char*>(array.buffers[buffer]) + start, size);
}

bool is_null(const ArrowArray& array, Index i) {
  return array.null_count != 0 && array.buffers[0] != nullptr &&
         !bit_at(array, 0, array.offset + i);
}

/// `spell(array, place, room)` is given the place in the buffers of an element that is not null.
template <class Spell>
CellSpeller unless_null(Spell spell) {
  return [spell = std::move(spell)](const ArrowArray& array, Index i, std::string& room) {
    return is_null(array, i) ? "" : std::string_view(spell(array, array.offset + i, room));
  };
}

template <class Number>
std::string_view spelt_in(std::string& room, Number number) {
  NumberText digits;
  return room = spelling_of(number, digits);
}

using IntegerAt = Index (*)(const ArrowArray&, Index place);

template <class T>
Index integer_at(const ArrowArray& array, Index place) {
  return static_cast<Index>(stored_at<T>(array, 1, place));
}

/// Null for any other type.
IntegerAt integers_of(std::string_view type) {
  constexpr std::array<IntegerAt, 8> kReaders{integer_at<std::int8_t>,  integer_at<std::uint8_t>,
                                              integer_at<std::int16_t>, integer_at<std::uint16_t>,
                                              integer_at<std::int32_t>, integer_at<std::uint32_t>,
                                              integer_at<std::int64_t>, integer_at<std::uint64_t>};
  const std::size_t found =
      type.size() == 1 ? std::string_view("cCsSiIlL").find(type) : kReaders.size();
  return found < kReaders.size() ? kReaders[found] : nullptr;
}

float half_as_float(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

/// The numbers after the colon of a type such as "d:10,2".
std::vector<Index> parameters_of(std::string_view type) {
  std::vector<Index> numbers;
  for (Elements list(type.substr(type.find(':') + 1), ','); const auto text = list.next();) {
    numbers.push_back(static_cast<Index>(real_from<double>(*text).value_or(0)));
  }
  return numbers;
}

/// Two's complement of any length, over a power of ten.
CellSpeller decimal_speller(const std::vector<Index>& parameters) {
  const Index bytes = parameters.size() > 2 ? parameters[2] / 8 : 16;
  const long double divisor = std::pow(10.0L, parameters.at(1));
  return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
    long double number = stored_at<std::int8_t>(
        array, 1, (place + 1) * bytes - 1);  // NOLINT(bugprone-signed-char-misuse,cert-str34-c)
    for (Index i = bytes - 2; i >= 0; --i)
      number = 256 * number + stored_at<std::uint8_t>(array, 1, place * bytes + i);
    number /= divisor;
    if (std::abs(number) < 0x1p64L && number == std::floor(number))
      return std::string_view(room = fmt::format("{:.0f}", number));
    return spelt_in(room, static_cast<double>(number));
  });
}

/// Dates and timestamps are spelt in ISO 8601, and times of day and durations as seconds.
CellSpeller time_speller(std::string_view type) {
  const std::size_t unit = type.size() > 2 ? std::string_view("smunD").find(type[2]) : 5;
  if (unit > 4 || type[1] == 'i') return nullptr;
  const bool in_days = unit == 4;
  const Index a_second = std::array<Index, 5>{1, 1'000, 1'000'000, 1'000'000'000, 1}[unit];
  const IntegerAt ticks_at = integers_of(in_days || (type[1] == 't' && unit < 2) ? "i" : "l");
  if (type[1] == 't' || type[1] == 'D') {
    return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
      return spelt_in(room,
                      static_cast<double>(ticks_at(array, place)) / static_cast<double>(a_second));
    });
  }
  const Index a_day = in_days ? 1 : 86400 * a_second;
  const bool has_time = type[1] == 's';
  return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
    const Index ticks = ticks_at(array, place);
    const Index of_day = (ticks % a_day + a_day) % a_day;
    const Index days = std::clamp<Index>(ticks / a_day - (ticks % a_day < 0 ? 1 : 0), -719528,
                                         2932896);  // years 0 to 9999
    const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
    const Index seconds = of_day / a_second;
    room.clear();
    const auto out = std::back_inserter(room);
    fmt::format_to(out, "{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                   unsigned{date.day()});
    if (has_time)
      fmt::format_to(out, " {:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (of_day % a_second != 0) fmt::format_to(out, ".{:0{}}", of_day % a_second, 3 * unit);
    return std::string_view(room);
  });
}

/// An id of raw bytes becomes hexadecimal if it has a 0 byte, which a model cannot keep.
template <class BytesAt>
CellSpeller text_speller(BytesAt text_at) {
  return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
    const std::string_view text = text_at(array, place);
    if (text.find('\0') == std::string_view::npos) return trimmed(text);
    room = "0x";
    for (const char c : text)
      fmt::format_to(std::back_inserter(room), "{:02x}", static_cast<unsigned char>(c));
    return std::string_view(room);
  });
}

/// A view has its length, and then 12 bytes: the text itself, or its start, its buffer and its
/// offset.
std::string_view viewed_text(const ArrowArray& array, Index place) {
  const auto view = stored_at<std::array<std::int32_t, 4>>(array, 1, place);
  return view[0] <= 12 ? bytes_at(array, 1, 16 * place + 4, view[0])
                       : bytes_at(array, 2 + view[2], view[3], view[0]);
}

/// Where the elements of a list lie in its child. Null for any other type.
std::function<Range(const ArrowArray&, Index place)> list_bounds(std::string_view type) {
  if (type.starts_with("+w:")) {
    return [size = parameters_of(type).at(0)](const ArrowArray&, Index place) {
      return Range{place * size, (place + 1) * size};
    };
  }
  if (type != "+l" && type != "+L") return nullptr;
  return [end_at = integers_of(type == "+l" ? "i" : "l")](const ArrowArray& array, Index place) {
    return Range{end_at(array, place), end_at(array, place + 1)};
  };
}

CellSpeller speller_for(const ArrowSchema& schema);

CellSpeller list_speller(const ArrowSchema& schema) {
  const auto bounds_at = list_bounds(schema.format);
  const CellSpeller element = bounds_at && schema.children[0]->format[0] != '+'
                                  ? speller_for(*schema.children[0])
                                  : nullptr;
  if (!element) return nullptr;
  return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
    const Range bounds = bounds_at(array, place);
    std::string own_room;
    room.assign(bounds.size() == 0 ? 1 : 0, kElementMark);
    for (Index i = bounds.begin; i < bounds.end; ++i)
      (room += kElementMark) += element(*array.children[0], i, own_room);
    return std::string_view(room);
  });
}

CellSpeller speller_for(const ArrowSchema& schema) {
  const std::string_view type = schema.format;
  const IntegerAt integer = integers_of(type);
  if (schema.dictionary != nullptr) {
    const CellSpeller value = integer != nullptr ? speller_for(*schema.dictionary) : nullptr;
    if (!value) return nullptr;
    return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
      return value(*array.dictionary, integer(array, place), room);
    });
  }
  const auto of_stored = []<class T>(T /*kind*/, auto spell) {
    return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
      return spell(room, stored_at<T>(array, 1, place));
    });
  };
  if (type == "n") return [](const ArrowArray&, Index, std::string&) { return std::string_view(); };
  if (type == "b")
    return unless_null([](const ArrowArray& array, Index place, std::string&) {
      return bit_at(array, 1, place) ? "True" : "False";
    });
  if (type == "L")
    return of_stored(std::uint64_t{}, [](std::string& room, std::uint64_t x) {
      return std::string_view(room = std::to_string(x));
    });
  if (integer != nullptr)
    return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
      return spelt_in(room, integer(array, place));
    });
  if (type == "e")
    return of_stored(std::uint16_t{}, [](std::string& room, std::uint16_t x) {
      return spelt_in(room, half_as_float(x));
    });
  if (type == "f") return of_stored(float{}, spelt_in<float>);
  if (type == "g") return of_stored(double{}, spelt_in<double>);
  if (type.starts_with("d:")) return decimal_speller(parameters_of(type));
  if (type.starts_with('t')) return time_speller(type);
  if (type == "vu" || type == "vz") return text_speller(viewed_text);
  if (type.starts_with("w:")) {
    return text_speller([size = parameters_of(type).at(0)](const ArrowArray& array, Index place) {
      return bytes_at(array, 1, place * size, size);
    });
  }
  if (type == "u" || type == "z" || type == "U" || type == "Z") {
    return text_speller([end_at = integers_of(type == "u" || type == "z" ? "i" : "l")](
                            const ArrowArray& array, Index place) {
      return bytes_at(array, 2, end_at(array, place),
                      end_at(array, place + 1) - end_at(array, place));
    });
  }
  return list_speller(schema);
}

std::string_view name_of_field(const ArrowSchema& schema) {
  return schema.name == nullptr ? "" : schema.name;
}

/// Spark ML keeps a vector as a struct of type, size, indices and values. A dense one has no
/// indices.
CellSpeller spark_vector_speller(const ArrowSchema& schema) {
  constexpr std::array<std::string_view, 4> kFields{"type", "size", "indices", "values"};
  const std::span fields(schema.children, schema.n_children);
  if (!std::ranges::equal(fields, kFields, {},
                          [](ArrowSchema* field) { return name_of_field(*field); }))
    return nullptr;
  const auto indices_at = list_bounds(fields[2]->format);
  const auto values_at = list_bounds(fields[3]->format);
  if (!indices_at || !values_at) return nullptr;
  const CellSpeller index = speller_for(*fields[2]->children[0]);
  const CellSpeller value = speller_for(*fields[3]->children[0]);
  if (!index || !value) return nullptr;
  return unless_null([=](const ArrowArray& array, Index place, std::string& room) {
    const ArrowArray& indices = *array.children[2];
    const ArrowArray& values = *array.children[3];
    const Range named =
        is_null(indices, place) ? Range{} : indices_at(indices, indices.offset + place);
    const Range entries =
        is_null(values, place) ? Range{} : values_at(values, values.offset + place);
    std::string own_room;
    room.clear();
    for (Index i = 0; i < entries.size(); ++i) {
      if (i > 0) room += ' ';
      (room += i < named.size() ? index(*indices.children[0], named.begin + i, own_room)
                                : spelt_in(own_room, i)) += ':';
      room += value(*values.children[0], entries.begin + i, own_room);
    }
    return std::string_view(room);
  });
}

}  // namespace

std::vector<ArrowColumn> columns_of(const ArrowSchema& batch) {
  std::vector<ArrowColumn> columns;
  for (Index k = 0; k < batch.n_children; ++k) {
    const ArrowSchema& field = *batch.children[k];
    const std::string name(name_of_field(field));
    const bool is_struct = std::string_view(field.format) == "+s";
    const CellSpeller whole = is_struct ? spark_vector_speller(field) : speller_for(field);
    const bool is_parted = is_struct && !whole;
    for (ArrowColumn& column :
         is_parted ? columns_of(field)
                   : std::vector<ArrowColumn>{{name, field.format, whole, is_struct}}) {
      if (is_parted) column.name = fmt::format("{}.{}", name, column.name);
      if (column.spell) {
        column.spell = unless_null(
            [k, inner = column.spell](const ArrowArray& array, Index place, std::string& room) {
              return inner(*array.children[k], place, room);
            });
      }
      columns.push_back(std::move(column));
    }
  }
  return columns;
}

}  // namespace sparsetrain::parsing
