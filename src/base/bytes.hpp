#pragma once

#include <span>
#include <string_view>

namespace sparsetrain {

/// The bytes of an array, as a ByteWriter takes them.
template <class Values>
std::string_view bytes_in(const Values& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace sparsetrain
