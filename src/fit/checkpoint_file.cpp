#include "fit/checkpoint_file.hpp"

#include "base/errors.hpp"
#include "fit/gathering.hpp"
#include "io/bytes/file_lock.hpp"

namespace sparsetrain {
namespace {

namespace fs = std::filesystem;

bool holds_something(const fs::path& path) {
  std::error_code absent;
  return fs::file_size(path, absent) > 0 && !absent;
}

std::optional<FitRecord> record_in(const fs::path& path) {
  try {
    return read_fit_record(TensorFile(path));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

[[noreturn]] void refuse_to_start_again(const fs::path& path, const FitRecord& record) {
  refuse_file(path.string(),
              "it holds an unfinished run, at step {}. Add --resume to go on with it, or delete it "
              "to start again.",
              record.position.steps);
}

void require_nothing_to_lose(const fs::path& path) {
  const std::optional<FitRecord> record = record_in(path);
  if (!record) {
    refuse_file(path.string(),
                "a checkpoint would replace this file, which is no checkpoint that can be read. "
                "Delete it, or name another --checkpoint.");
  }
  if (!record->position.finished) refuse_to_start_again(path, *record);
}

struct Found {
  fs::path path;
  FitRecord record;
};

/// The furthest checkpoint of this fit at `first` or at one of its numbered siblings.
std::optional<Found> find_furthest(const fs::path& first,
                                   const CheckpointFile::IsSameFit& is_same_fit) {
  std::optional<Found> furthest;
  for (const fs::path& path : existing_siblings(first)) {
    std::optional<FitRecord> record = record_in(path);
    if (!record || (furthest && record->position.steps <= furthest->record.position.steps))
      continue;
    if (is_same_fit(*record)) furthest = {path, std::move(*record)};
  }
  return furthest;
}

}  // namespace

CheckpointFile::CheckpointFile(const FitOptions& options, ProcessGroup* group,
                               const IsSameFit& is_same_fit, bool goes_on, const fs::path& earlier)
    : options_(options), group_(group), path_(options.checkpoint) {
  const bool is_unnamed = path_.empty() && !options.checkpoint_beside.empty();
  is_automatic_ = is_unnamed && !options.resume && !options.checkpoint_every;
  if (is_first_rank(group_)) {
    if (is_automatic_ && goes_on) {
      if (!earlier.empty()) lock_ = FileLock::try_take(earlier);
      if (lock_) path_ = earlier;
    } else if (is_unnamed) {
      choose(is_same_fit);
    }
    if (!path_.empty()) {
      require_writable(path_);
      if (!lock_) lock_ = FileLock::take(path_);
      resumes_ = options.resume && holds_something(path_);
      if (!resumes_ && !goes_on && holds_something(path_)) require_nothing_to_lose(path_);
    }
  }
  if (group_ == nullptr) return;
  share_choice();
  // Each rank looks for itself, so that one which cannot see the file is named.
  if (!is_first_rank(group_)) resumes_ = options.resume && holds_something(path_);
}

fs::path CheckpointFile::default_path() const {
  return fs::path(options_.checkpoint_beside) += ".checkpoint";
}

void CheckpointFile::choose(const IsSameFit& is_same_fit) {
  const std::optional<Found> found =
      options_.resume || is_automatic_ ? find_furthest(default_path(), is_same_fit) : std::nullopt;
  if (is_automatic_) {
    // A file that is locked belongs to a twin of this run, which is still going.
    if (found && !found->record.position.finished && FileLock::try_take(found->path)) {
      refuse_to_start_again(found->path, found->record);
    }
    remove_abandoned_files(link_target(default_path()));
    return;
  }
  path_ = found ? found->path : default_path();
  is_automatic_ = found && found->record.is_automatic && !options_.checkpoint_every;
}

// A rank that was given a path keeps it: hosts may mount one folder in different places.
void CheckpointFile::share_choice() {
  const std::string first = group_->all_gather_texts(path_.string()).front();
  is_automatic_ = group_->all_gather_values(int{is_automatic_}).front() != 0;
  if (options_.checkpoint.empty()) path_ = first;
}

void CheckpointFile::name() {
  if (!is_automatic_ || !path_.empty()) return;
  if (is_first_rank(group_)) path_ = lock_.emplace(FileLock::take_free_name(default_path())).path();
  if (group_ != nullptr) share_choice();
}

void CheckpointFile::require_room(Index bytes) const { require_writable(path_, bytes); }

std::unique_ptr<AtomicFile> CheckpointFile::open() const {
  try {
    return std::make_unique<AtomicFile>(path_, options_.checkpoint_beside);
  } catch (const InputError& error) {
    throw WriteError(error.what());  // The path was sound when the fit began.
  }
}

void CheckpointFile::save(const std::function<void(const ByteWriter&)>& contents) const {
  const std::unique_ptr<AtomicFile> file = open();
  contents([&](std::string_view bytes) { file->append(bytes); });
  file->commit();
}

bool CheckpointFile::save_shares(const CheckpointWriter& writer) const {
  const int rank = group_->rank();
  std::unique_ptr<AtomicFile> file;
  std::unique_ptr<PartWriter> part;
  std::string ending;
  try {
    save_together(*group_, [&] {
      if (rank == 0) file = open();
    });
    const std::string name = group_->all_gather_texts(file ? file->temporary_name() : "").front();
    const Index first_start = writer.place_of_share(0).begin;
    const Index offset = writer.place_of_share(rank).begin - first_start +
                         group_->all_gather_values(first_start).front();
    save_together(*group_, [&] {
      if (rank > 0) part = std::make_unique<PartWriter>(path_, name, offset);
    });
    save_together(*group_, [&] {
      const ByteWriter write = [&](std::string_view bytes) {
        file ? file->append(bytes) : part->append(bytes);
      };
      if (file) writer.write_common(write);
      ending = writer.write_share(rank, write);
      if (part) part->finish();
    });
    const std::vector<std::string> endings = group_->all_gather_texts(ending);
    save_together(*group_, [&] {
      if (!file) return;
      for (int other = 0; other < group_->size(); ++other) {
        if (!file->adopt(writer.place_of_share(other).end, endings[other]))
          throw WriteError("a share has not arrived.");
      }
      file->commit();
    });
    return true;
  } catch (const WriteError&) {
    return false;
  }
}

}  // namespace sparsetrain
