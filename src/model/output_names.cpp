#include "model/output_names.hpp"

#include <utility>

namespace sparsetrain {

OutputNames::OutputNames(const Network& network) : outputs_(network.outputs()) {
  if (!network.has_classes()) {
    names_ = output_names_of(network.encoding, outputs_);
    return;
  }
  const auto classes = std::make_shared<IdList>();
  // A binary model's one output is for its later class.
  for (const std::string& name : std::span(network.classes).last(outputs_)) classes->add(name);
  names_ = classes;
}

std::optional<std::int32_t> OutputNames::find(std::string_view name) const {
  if (names_) {
    const std::int32_t output = names_->find(name);
    return output == IdList::kUnknown ? std::nullopt : std::optional(output);
  }
  const std::optional<std::uint64_t> number = whole_number_of(name);
  if (!number || std::cmp_greater_equal(*number, outputs_)) return {};
  return static_cast<std::int32_t>(*number);
}

}  // namespace sparsetrain
