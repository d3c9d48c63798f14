#include "dataset/rows.hpp"

#include "dataset/windows.hpp"

namespace sparsetrain {

Index Rows::count() const { return stream != nullptr ? stream->rows() : std::ssize(order); }

void Rows::for_each(Need need, const Visit& visit) const {
  if (stream == nullptr) return visit(*this);
  if (need == Need::kLabels) {
    for (Index chunk = 0; chunk < std::ssize(stream->chunks); ++chunk) {
      if (stream->chunks[chunk].rows > 0) stream->read(chunk, need, visit);
    }
    return;
  }
  Windows windows({*stream, stream->scoring_window_bytes()});
  for (Index window = 0; window < windows.plan().count(); ++window) visit(windows.turn_to(window));
}

Index RowStream::rows() const {
  Index total = 0;
  for (const Chunk& chunk : chunks) total += chunk.rows;
  return total;
}

RowStream RowStream::through(Change change) const {
  RowStream changed = *this;
  changed.read = [inner = read, change = std::move(change)](Index chunk, Need need,
                                                            const Rows::Visit& visit) {
    inner(chunk, need, [&](const Rows& given) { change(chunk, given, visit); });
  };
  return changed;
}

}  // namespace sparsetrain
