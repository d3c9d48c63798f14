#pragma once

#include <functional>
#include <span>
#include <string>

#include "sparsetrain/saving.hpp"

namespace sparsetrain {

/// Its bytes are a header and then a body, whose pieces are asked for once, in order.
struct ZipMember {
  std::string name;
  std::string header;
  Index body_bytes = 0;
  std::function<std::string_view(Index piece)> body{};  ///< valid until the next call
};

/// Equal members give equal bytes. The archive is put together in memory or, if it `spills`, in a
/// scratch file.
void pack_zip(std::span<const ZipMember> members, bool deflated, bool spills,
              const ByteWriter& write);

}  // namespace sparsetrain
