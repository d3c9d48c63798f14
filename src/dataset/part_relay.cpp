#include "dataset/part_relay.hpp"

#include <algorithm>

#include "dataset/division.hpp"
#include "dataset/packed_piece.hpp"
#include "dataset/stored_features.hpp"
#include "io/formats.hpp"
#include "io/no_rows.hpp"
#include "sparse/remap.hpp"
#include "sparse/shares.hpp"

namespace sparsetrain {
void PartRelay::Survey::operator+=(const Survey& other) {
  rows += other.rows;
  columns = std::max(columns, other.columns);
  nonzeros += other.nonzeros;
  unpackable += other.unpackable;
  for (const int base : {0, 1}) {
    stated_bases[base] += other.stated_bases[base];
    guessed_bases[base] += other.guessed_bases[base];
  }
}

// Each part goes to the rank that has the least so far, so parts of any sizes keep all equally
// busy.
void PartRelay::share_out_parts() {
  std::vector<Index> loads(group_.size());
  for (const std::filesystem::path& part : parts_) {
    const auto least = std::ranges::min_element(loads);
    parsers_.push_back(static_cast<int>(least - loads.begin()));
    *least += size_of_part(part);
  }
}

// A feature's owner depends on the index base, which only all parts together show. So all are
// parsed before any is sent.
void PartRelay::start(const ReadOptions& how) {
  base_is_given_ = how.index_base || how.hash_features > 0;
  share_out_parts();
  pieces_.resize(parts_.size());
  if (options_.memory_limit > 0) disk_.emplace();
  Survey survey;
  for (Index part = 0; part < std::ssize(parts_) && survey.unpackable == 0; ++part) {
    if (parsers_[part] == group_.rank() && size_of_part(parts_[part]) > 0) parse(part, how, survey);
  }
  group_.all_reduce(std::span(&survey, 1));
  group_.all_reduce<Index>(pieces_);
  relays_ = survey.unpackable == 0 && survey.rows > 0;
  if (!relays_) return parsed_.clear();
  divides_ = may_divide_ && pays_to_divide(options_, survey.rows, survey.columns, survey.nonzeros);
  const bool is_stated = survey.stated_bases[0] + survey.stated_bases[1] > 0;
  index_base_ = is_stated ? int{survey.stated_bases[0] == 0}
                          : common_base(survey.guessed_bases[0] > 0, survey.guessed_bases[1] > 0);
}

void PartRelay::parse(Index part, ReadOptions how, Survey& survey) {
  const auto keep = [&](const FileContents& piece) {
    survey +=
        {piece.matrix.rows, piece.matrix.columns, piece.nonzeros(), can_be_packed(piece) ? 0 : 1};
    if (survey.unpackable > 0) return;
    if (const std::optional<int> guess = guessed_base_of(piece, base_is_given_)) {
      ++survey.guessed_bases[*guess];
    } else if (piece.index_base && (base_is_given_ || piece.states_base)) {
      ++survey.stated_bases[*piece.index_base];
    }
    ++pieces_[part];
    Parsed& parsed = parsed_.emplace_back(Parsed{packed(piece)});
    if (!disk_) return;
    disk_->append(std::as_bytes(std::span(parsed.bytes)));
    parsed.on_disk = {disk_bytes_, disk_bytes_ + std::ssize(parsed.bytes)};
    disk_bytes_ = parsed.on_disk.end;
    std::string().swap(parsed.bytes);
  };
  how.pieces.take = keep;
  bytes_parsed_ += size_of_part(parts_[part]);
  try {
    keep(read_features(parts_[part], how));
  } catch (const NoRows&) {
    return;
  }
}

void PartRelay::address_next_piece() {
  if (!addressed_.empty() || parsed_.empty()) return;
  Parsed next = std::move(parsed_.front());
  parsed_.pop_front();
  if (disk_) {
    next.bytes.resize(next.on_disk.size());
    disk_->read(next.on_disk.begin, std::as_writable_bytes(std::span(next.bytes)));
  }
  if (!divides_) return addressed_.assign(group_.size(), next.bytes);
  FileContents piece = unpacked_piece(std::exchange(next.bytes, {}));
  const int shift =
      std::max(guessed_base_of(piece, base_is_given_).value_or(index_base_) - index_base_, 0);
  std::vector<SparseMatrix> shares = split_by_owner(piece.matrix, group_.size(), shift);
  piece.unit_scales = unit_scales(piece.matrix);
  piece.whole_offsets = std::move(piece.matrix.offsets);
  for (SparseMatrix& share : shares) {
    piece.matrix = std::move(share);
    addressed_.push_back(packed(piece));
  }
}

// Ranks send in turn, but all address their next piece at the same time.
FileContents PartRelay::receive(int sender) {
  const bool sends = sender == group_.rank();
  if (received_++ % group_.size() == 0 || sends) address_next_piece();
  return unpacked_piece(group_.scatter_texts(
      sender, sends ? std::exchange(addressed_, {}) : std::vector<std::string>()));
}

FileContents PartRelay::read(Index part, const ReadOptions& how) {
  if (!std::exchange(has_started_, true)) start(how);
  if (!relays_) {
    bytes_parsed_ += size_of_part(parts_[part]);
    return read_features(parts_[part], how);
  }
  if (pieces_[part] == 0) refuse_no_rows(parts_[part].string(), "it has no rows.");
  for (Index piece = 1; piece < pieces_[part]; ++piece) how.pieces.take(receive(parsers_[part]));
  return receive(parsers_[part]);
}

}  // namespace sparsetrain
