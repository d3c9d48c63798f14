#include "encoding/id_list.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/array.hpp"
#include "base/errors.hpp"
#include "base/machine.hpp"
#include "sparse/sparse_matrix.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sparsetrain {
namespace {

constexpr std::size_t kFewestSlots = 16;

std::uint64_t hash_of_id(std::string_view id) { return XXH3_64bits(id.data(), id.size()); }

void require_room_for_ids(Index count, std::size_t bytes) {
  if (can_have_memory(static_cast<double>(bytes))) return;
  require_memory(static_cast<double>(bytes), fmt::format("Holding over {} different ids", count),
                 "Use fewer rows, or a machine with more memory.");
}

/// An integer that is ordered as the number is, if the id is one.
std::optional<std::uint64_t> numeric_sort_key(std::string_view id) {
  double number = 0;
  const auto [end, fault] = std::from_chars(id.data(), id.data() + id.size(), number);
  if (fault != std::errc{} || end != id.data() + id.size() || !std::isfinite(number)) return {};
  const auto bits = std::bit_cast<std::uint64_t>(number);
  return std::signbit(number) ? ~bits : bits | std::uint64_t{1} << 63;
}

std::uint64_t first_bytes_sort_key(std::string_view id) {
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < sizeof(key); ++i) {
    key = key << 8 | (i < id.size() ? static_cast<unsigned char>(id[i]) : 0U);
  }
  return key;
}

}  // namespace

std::string_view IdList::operator[](Index position) const {
  const Index begin = position == 0 ? 0 : ends_[position - 1];
  return {text_.data() + begin, static_cast<std::size_t>(ends_[position] - begin)};
}

// All spellings of an id have one hash. Only a model of release 0.1 or a list of classes can hold
// several, and then the exact one wins.
std::size_t IdList::slot_for(std::string_view id, bool any_spelling) const {
  const std::string_view plain = plain_id(id);
  const std::size_t mask = slots_.size() - 1;
  std::optional<std::size_t> other_spelling;
  std::size_t slot = hash_of_id(plain) & mask;
  for (; slots_[slot] != kUnknown; slot = (slot + 1) & mask) {
    const std::string_view held = (*this)[slots_[slot]];
    if (held == id) return slot;
    if (any_spelling && !other_spelling && held.size() != id.size() && plain_id(held) == plain) {
      other_spelling = slot;
    }
  }
  return other_spelling.value_or(slot);
}

// Until the table is full, a slot's spare bits hold more of its id's hash. So passing a slot that
// is taken seldom means fetching its id, and each slot can be asked for ahead of its turn.
bool IdList::fill_slots(std::size_t count) {
  constexpr Index kAhead = 32;
  const std::size_t mask = count - 1;
  const auto position_bits = static_cast<std::int32_t>(mask / 2);
  reserve_on_huge_pages(slots_, count);
  slots_.assign(count, kUnknown);
  std::array<std::uint64_t, kAhead> hashes{};
  for (Index position = -kAhead; position < size(); ++position) {
    std::uint64_t& coming = hashes[(position + kAhead) % kAhead];
    const std::uint64_t hash = coming;
    if (position + kAhead < size()) {
      coming = hash_of_id(plain_id((*this)[position + kAhead]));
      __builtin_prefetch(&slots_[coming & mask]);
    }
    if (position < 0) continue;
    const std::int32_t tag = static_cast<std::int32_t>(hash >> 33) & ~position_bits;
    std::size_t slot = hash & mask;
    for (; slots_[slot] != kUnknown; slot = (slot + 1) & mask) {
      const std::int32_t other = slots_[slot] ^ tag;
      if (other <= position_bits && (*this)[other] == (*this)[position]) return false;
    }
    slots_[slot] = tag | static_cast<std::int32_t>(position);
  }
  for (std::int32_t& slot : slots_) slot &= position_bits | slot >> 31;
  return true;
}

void IdList::grow_slots() {
  const std::size_t count = std::max(kFewestSlots, 2 * slots_.size());
  require_room_for_ids(size(), count * (sizeof(std::int32_t) + sizeof(Index) / 2));
  ends_.reserve(count / 2);
  fill_slots(count);
}

std::optional<IdList> IdList::from_terminated(std::string bytes) {
  const std::size_t count = std::ranges::count(bytes, '\0');
  if ((!bytes.empty() && bytes.back() != '\0') || count > kLargestDimension) return {};
  require_room_for_ids(static_cast<Index>(count),
                       count * (4 * sizeof(std::int32_t) + sizeof(Index)));
  IdList ids;
  reserve_on_huge_pages(ids.ends_, count);
  Index kept = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::size_t length = rest.find('\0');
    std::memmove(bytes.data() + kept, rest.data(), length);
    ids.ends_.push_back(kept += static_cast<Index>(length));
    rest.remove_prefix(length + 1);
  }
  bytes.resize(kept);
  ids.text_ = std::move(bytes);
  if (!ids.fill_slots(std::bit_ceil(std::max(2 * count, kFewestSlots)))) return {};
  return ids;
}

std::int32_t IdList::add(std::string_view id, bool any_spelling) {
  if (2 * ends_.size() >= slots_.size()) grow_slots();
  std::int32_t& position = slots_[slot_for(id, any_spelling)];
  if (position != kUnknown) return position;
  if (size() == kLargestDimension) {
    refuse("There are over {} different ids, which is the limit. Use fewer.", kLargestDimension);
  }
  if (text_.size() + id.size() > text_.capacity()) {
    require_room_for_ids(size(), 2 * text_.size() + id.size());
  }
  text_ += id;
  ends_.push_back(std::ssize(text_));
  return position = static_cast<std::int32_t>(size() - 1);
}

std::int32_t IdList::find(std::string_view id) const {
  return slots_.empty() ? kUnknown : slots_[slot_for(id, true)];
}

std::vector<std::int32_t> IdList::sort() {
  struct Keyed {
    std::uint64_t key;
    std::int32_t position;
  };
  require_room_for_ids(size(), text_.size() + ends_.size() * (sizeof(Keyed) + 12));
  std::vector<Keyed> order(size());
  bool numbers = true;
  for (std::int32_t i = 0; numbers && i < size(); ++i) {
    const std::optional<std::uint64_t> key = numeric_sort_key((*this)[i]);
    numbers = key.has_value();
    order[i] = {key.value_or(0), i};
  }
  for (std::int32_t i = 0; !numbers && i < size(); ++i) {
    order[i] = {first_bytes_sort_key((*this)[i]), i};
  }
  std::ranges::sort(order, [&](Keyed a, Keyed b) {
    if (a.key != b.key) return a.key < b.key;
    const std::string_view left = (*this)[a.position];
    const std::string_view right = (*this)[b.position];
    if (!numbers) return left < right;
    // Beyond 2^53 neighbours share a double, and their digits decide.
    const bool nearer_zero = std::pair(left.size(), left) < std::pair(right.size(), right);
    return left.starts_with('-') ? !nearer_zero && left != right : nearer_zero;
  });

  std::vector<std::int32_t> moved_to(size());
  std::string text;
  std::vector<Index> ends;
  text.reserve(text_.size());
  ends.reserve(ends_.size());
  for (const Keyed& next : order) {
    moved_to[next.position] = static_cast<std::int32_t>(ends.size());
    text += (*this)[next.position];
    ends.push_back(std::ssize(text));
  }
  text_ = std::move(text);
  ends_ = std::move(ends);
  for (std::int32_t& slot : slots_) {
    if (slot != kUnknown) slot = moved_to[slot];
  }
  return moved_to;
}

std::shared_ptr<const IdList> id_list_of(std::span<const std::string> names) {
  if (names.empty()) return nullptr;
  auto list = std::make_shared<IdList>();
  for (const std::string& name : names) list->add(name);
  return list;
}

std::string_view plain_id(std::string_view id) {
  if (!id.ends_with('0')) return id;
  const std::size_t point = id.find_last_not_of('0');
  if (point == std::string_view::npos || id[point] != '.') return id;
  const std::string_view whole = id.substr(0, point);
  return whole_number_of(whole.substr(whole.starts_with('-') ? 1 : 0)) ? whole : id;
}

bool is_missing_id(std::string_view id) {
  return id.empty() ||
         (id.size() <= 4 && id.back() > '9' && std::ranges::count(kMissingIds, id) > 0);
}

std::optional<std::uint64_t> whole_number_of(std::string_view id) {
  std::uint64_t number = 0;
  const auto [end, fault] = std::from_chars(id.data(), id.data() + id.size(), number);
  if (fault != std::errc{} || end != id.data() + id.size() || (id[0] == '0' && id.size() > 1)) {
    return {};
  }
  return number;
}

std::int32_t hashed_column(std::uint64_t id, Index columns) {
  static_assert(std::endian::native == std::endian::little);
  return static_cast<std::int32_t>(XXH3_64bits(&id, sizeof(id)) % columns);
}

std::int32_t hashed_column(std::string_view id, Index columns) {
  if (const auto number = whole_number_of(id)) return hashed_column(*number, columns);
  return static_cast<std::int32_t>(hash_of_id(id) % columns);
}

}  // namespace sparsetrain
