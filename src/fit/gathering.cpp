#include "fit/gathering.hpp"

#include <deque>

#include "io/bytes/atomic_file.hpp"
#include "model/tensor_file.hpp"

namespace sparsetrain {
namespace {

/// Rank 0 asks for some rows of a table, or with none says that it is done.
struct RowRequest {
  Index source = 0;
  Tensor tensor{};
  Range rows{};
};

class Gatherer {
 public:
  Gatherer(ProcessGroup& group, const Sources& own)
      : group_(group), own_(own), shares_(group.size()) {}

  RowRequest hear(const RowRequest& request) { return group_.all_gather_values(request).front(); }

  /// Each rank reads its own among the rows. Only rank 0 has `values` to fill.
  void gather(const RowRequest& request, std::span<float> values) {
    const Index width = request.tensor.width;
    const auto ownership = [&](int rank) { return Ownership{rank, group_.size()}; };
    const auto slots = [&](int rank) { return slots_among(ownership(rank), request.rows); };
    const auto share = [&](int rank) {
      shares_[rank].reserve(slots(rank).size() * width);
      return std::span(shares_[rank].data(), slots(rank).size() * width);
    };
    const int rank = group_.rank();
    if (!share(rank).empty()) {
      own_[request.source]->read_share(request.tensor, ownership(rank), slots(rank).begin,
                                       share(rank));
    }
    group_.all_to_all(
        bytes_of<float>(divide_up(request.rows.size(), group_.size()) * width), [&](int peer) {
          if (rank == 0) return Transport::Message{{}, std::as_writable_bytes(share(peer))};
          return peer == 0 ? Transport::Message{std::as_bytes(share(rank))} : Transport::Message{};
        });
    for (int owner = 0; rank == 0 && owner < group_.size(); ++owner) {
      place_rows(ownership(owner), slots(owner), share(owner), request.rows.begin, values);
    }
  }

 private:
  ProcessGroup& group_;
  const Sources& own_;
  std::vector<Array<float>> shares_;
};

class GatheredWeights final : public WeightSource {
 public:
  GatheredWeights(Gatherer& gatherer, const Sources& own, Index source)
      : gatherer_(gatherer), own_(own[source]), source_(source) {}

  void read(const Tensor& tensor, Index first_row, std::span<float> values) const override {
    if (!tensor.is_table()) return own_->read(tensor, first_row, values);
    const Range rows{first_row, first_row + std::ssize(values) / tensor.width};
    gatherer_.gather(gatherer_.hear({source_, tensor, rows}), values);
  }

 private:
  Gatherer& gatherer_;
  const WeightSource* own_;
  Index source_;
};

// An error travels as a letter for its type, and then its message.
std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const NotFinite& error) {
    return std::string("n") + error.what();
  } catch (const WriteError& error) {
    return std::string("w") + error.what();
  }
}

void throw_failure(const std::string& failure) {
  if (failure.starts_with('n')) throw NotFinite(failure.substr(1));
  if (failure.starts_with('w')) throw WriteError(failure.substr(1));
}

}  // namespace

void save_together(ProcessGroup& group, const std::function<void()>& work) {
  for (const std::string& failure : group.all_gather_texts(failure_of(work)))
    throw_failure(failure);
}

void use_on_first_rank(ProcessGroup& group, bool sharded, const Sources& own,
                       const std::function<void(const Sources&)>& use) {
  Gatherer gatherer(group, own);
  if (group.rank() > 0) {
    for (RowRequest asked = gatherer.hear({}); asked.rows.size() > 0; asked = gatherer.hear({})) {
      gatherer.gather(asked, {});
    }
    return save_together(group, [] {});
  }
  std::deque<GatheredWeights> gathered;
  Sources whole = own;
  for (Index source = 0; sharded && source < std::ssize(own); ++source) {
    whole[source] = &gathered.emplace_back(gatherer, own, source);
  }
  const std::string failure = failure_of([&] { use(whole); });
  gatherer.hear({});
  save_together(group, [&] { throw_failure(failure); });
}

}  // namespace sparsetrain
