#include "distributed/process_group.hpp"

#include <algorithm>
#include <array>
#include <new>

#include "backend/collective.hpp"

namespace sparsetrain {
namespace {

/// It has no message where the rank only stopped because another one failed.
Failure failure_of(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const Aborted&) {
    return {};
  } catch (const InputError& error) {
    return {true, error.what()};
  } catch (const std::bad_alloc&) {
    return {false, "out of memory. Use more hosts, or a smaller network or batch."};
  } catch (const std::exception& error) {
    return {false, error.what()};
  } catch (...) {
    return {false, "a callback threw."};
  }
}

}  // namespace

void ProcessGroup::run_collectively(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    const std::exception_ptr cause = std::current_exception();
    if (cause == shared_) throw;
    const Failure failure = failure_of(cause);
    transport_->withdraw(failure.message.empty() ? failure : named(rank(), failure));
    share_failures(failure, cause);
  }
  barrier();
}

std::vector<std::string> ProcessGroup::all_gather_texts(std::string_view own) {
  const std::vector<Index> lengths = all_gather_values<Index>(std::ssize(own));
  std::vector<std::string> texts(size(), std::string(own));
  for (int peer = 0; peer < size(); ++peer) texts[peer].resize(lengths[peer]);
  all_to_all(std::ranges::max(lengths), [&](int peer) {
    return Transport::Message{std::as_bytes(std::span(own)),
                              std::as_writable_bytes(std::span(texts[peer]))};
  });
  return texts;
}

std::string ProcessGroup::scatter_texts(int sender, std::vector<std::string> texts) {
  Index longest = 0;
  std::vector<std::array<Index, 2>> lengths(size());
  for (const std::string& text : texts) longest = std::max(longest, std::ssize(text));
  for (Index peer = 0; peer < std::ssize(texts); ++peer)
    lengths[peer] = {std::ssize(texts[peer]), longest};
  const auto send = [&](Index most, const auto& bytes_for) {
    all_to_all(most, [&](int peer) {
      if (rank() == sender) return Transport::Message{.sent = std::as_bytes(bytes_for(peer))};
      return Transport::Message{.received = peer == sender
                                                ? std::as_writable_bytes(bytes_for(rank()))
                                                : std::span<std::byte>()};
    });
  };
  send(0, [&](int peer) { return std::span(lengths[peer]); });
  texts.resize(size());
  texts[rank()].resize(lengths[rank()][0]);
  send(lengths[rank()][1], [&](int peer) { return std::span(texts[peer]); });
  return std::move(texts[rank()]);
}

// Every rank comes here straight from the round that any withdrew from.
void ProcessGroup::share_failures(const Failure& own, const std::exception_ptr& cause) {
  std::vector<Failure> failures;
  for (const std::string& text : all_gather_texts((own.is_bad_input ? "i" : "e") + own.message)) {
    failures.push_back({text.front() == 'i', text.substr(1)});
  }
  const auto first = std::ranges::find_if(
      failures, [](const Failure& failure) { return !failure.message.empty(); });
  try {
    if (first == failures.end()) throw Aborted();
    const Index alike = std::ranges::count(failures, *first);
    if (alike == size()) std::rethrow_exception(cause);
    named(static_cast<int>(first - failures.begin()), *first, alike - 1).raise();
  } catch (...) {
    shared_ = std::current_exception();
    throw;
  }
}

Failure ProcessGroup::named(int rank, Failure failure, Index others) const {
  failure.message =
      fmt::format("{}{}: {}", transport_->name(rank),
                  others == 0 ? "" : fmt::format(" (and {} more)", others), failure.message);
  return failure;
}

}  // namespace sparsetrain
