#include "encoding/key_map.hpp"

#include <fmt/format.h>

#include "base/machine.hpp"

namespace sparsetrain {

// A small table is kept emptier than it need be, so that few look-ups pass a slot.
void KeyMap::grow() {
  constexpr Index kSmall = Index{1} << 12;
  const int doublings = slots_.size() < kSmall ? 3 : 1;
  const Index count = slots_.size() << doublings;
  if (const auto bytes = static_cast<double>(bytes_of<Slot>(count)); !can_have_memory(bytes)) {
    require_memory(bytes, fmt::format("holding over {} of them", fmt::group_digits(size_)),
                   "Use a machine with more memory.");
  }
  const Array<Slot> before = std::exchange(slots_, Array<Slot>(count));
  shift_ -= doublings;
  for (const Slot& slot : before) {
    if (slot.number != 0) slots_[place_of(slot.key)] = slot;
  }
}

}  // namespace sparsetrain
