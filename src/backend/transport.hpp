#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sparsetrain/errors.hpp"
#include "sparsetrain/types.hpp"

namespace sparsetrain {

/// An error on its way between ranks.
struct Failure {
  bool is_bad_input = false;
  std::string message{};

  bool operator==(const Failure&) const = default;

  [[noreturn]] void raise() const {
    if (is_bad_input) throw InputError(message);
    throw Error(message);
  }
};

/// Carries bytes between the processes of a job, in rounds. In a round every rank sends one message
/// to each of the others, so all learn in the same round that one has failed, and no message is
/// left under way. Once a rank is lost for good, every call throws.
class Transport {
 public:
  static constexpr Index kMostBytes = 1 << 20;  ///< in a message

  /// What goes to one rank, and where that rank's message goes, which must be as long.
  struct Message {
    std::span<const std::byte> sent{};
    std::span<std::byte> received{};
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual const std::vector<std::string>& hosts() const = 0;  ///< of all ranks
  int size() const { return static_cast<int>(hosts().size()); }
  std::string name(int rank) const { return fmt::format("rank {} on {}", rank, hosts()[rank]); }

  /// A round, with a message for each rank, of which its own is ignored. False if any withdrew.
  virtual bool do_round(std::span<const Message> messages) = 0;

  /// A round, for a rank that has failed. If the others are long in coming, the job is lost, with
  /// this failure as the reason unless it has no message.
  virtual void withdraw(const Failure& failure) = 0;

  /// Whether a rank has withdrawn from the coming round.
  virtual bool has_any_withdrawn() = 0;

  /// In seconds, for a rank that lives and does not come to a round.
  virtual double timeout() const = 0;
  virtual void set_timeout(double seconds) = 0;
};

}  // namespace sparsetrain
