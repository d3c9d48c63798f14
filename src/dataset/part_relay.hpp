#pragma once

#include <array>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "distributed/process_group.hpp"
#include "io/bytes/scratch_file.hpp"
#include "io/file_contents.hpp"

namespace sparsetrain {

/// Reads a data set's parts so that each is parsed by one rank. That rank sends every other its
/// rows: whole, or with the non-zeros of the features that the other owns. All ranks make the same
/// calls.
class PartRelay {
 public:
  /// `options` outlives it. Without `may_divide`, all ranks get whole rows.
  PartRelay(ProcessGroup& group, std::vector<std::filesystem::path> parts,
            const DataOptions& options, bool may_divide)
      : group_(group), parts_(std::move(parts)), options_(options), may_divide_(may_divide) {}

  /// What read_features() gives. Parts come in order, and `how` is the same for all.
  FileContents read(Index part, const ReadOptions& how);

  bool divides() const { return divides_; }
  Index bytes_parsed() const { return bytes_parsed_; }

 private:
  /// Of what the ranks have parsed.
  struct Survey {
    Index rows = 0;
    Index columns = 0;
    Index nonzeros = 0;
    Index unpackable = 0;
    std::array<Index, 2> stated_bases{};
    std::array<Index, 2> guessed_bases{};

    void operator+=(const Survey& other);
  };

  /// A packed piece that has yet to be sent: in memory or, under a memory limit, on disk.
  struct Parsed {
    std::string bytes;
    Range on_disk;
  };

  void start(const ReadOptions& how);
  void share_out_parts();
  void parse(Index part, ReadOptions how, Survey& survey);
  void address_next_piece();
  FileContents receive(int sender);

  ProcessGroup& group_;
  std::vector<std::filesystem::path> parts_;
  const DataOptions& options_;
  bool may_divide_;

  bool has_started_ = false;
  bool relays_ = false;
  bool divides_ = false;
  bool base_is_given_ = false;
  int index_base_ = 0;  ///< of LIBSVM text, as all parts together show it
  Index bytes_parsed_ = 0;
  std::vector<int> parsers_;   ///< for each part
  std::vector<Index> pieces_;  ///< for each part
  std::deque<Parsed> parsed_;
  std::optional<ScratchFile> disk_;
  Index disk_bytes_ = 0;
  std::vector<std::string> addressed_;  ///< the next piece, as each rank gets it
  Index received_ = 0;
};

}  // namespace sparsetrain
