#include <algorithm>
#include <array>
#include <fstream>

#include "base/errors.hpp"
#include "io/formats/npy.hpp"
#include "model/tensor_file.hpp"
#include "report/html.hpp"
#include "sparsetrain/saving.hpp"

namespace sparsetrain {
namespace {

bool has_metadata(const std::filesystem::path& path, const char* key) {
  try {
    return TensorFile(path).header().metadata.contains(key);
  } catch (const InputError&) {
    return false;
  }
}

bool starts_as_predictions(std::string_view head) {
  if (head.starts_with(kNpyMagic)) {
    const auto has = [&](std::string_view text) {
      return head.find(text) != std::string_view::npos;
    };
    const bool is_vector = has(",)");
    return (has("'<f4'") || has("'<i8'")) && !is_vector;
  }
  for (const std::string_view optional : {"id,", "class,", "\""}) {
    if (head.starts_with(optional)) head.remove_prefix(optional.size());
  }
  constexpr std::array kScores{"p(",      "logit(",         "cosine(",
                               "v0,",     "v0\n",           "value(",
                               "value\n", "item_1,score_1", "class_1,score_1"};
  return std::ranges::any_of(kScores, [&](const char* score) { return head.starts_with(score); });
}

}  // namespace

void require_replaceable(const std::filesystem::path& path, FileKind kind) {
  std::error_code absent;
  if (std::filesystem::file_size(path, absent) == 0 || absent) return;
  std::string head(128, '\0');
  head.resize(std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head)).gcount());
  const auto require = [&](bool is_of_kind, std::string_view what) {
    if (is_of_kind) return;
    refuse_file(path.string(),
                "saving would replace this file, which holds no {}. Name another file, or delete "
                "this one first.",
                what);
  };
  switch (kind) {
    case FileKind::kModel:
      return require(has_metadata(path, kModelKey), "model that can be read");
    case FileKind::kPredictions:
      return require(starts_as_predictions(head), "predictions");
    case FileKind::kHistory:
      return require(head.starts_with("{\"epochs\":") || head.starts_with("epoch,step,loss"),
                     "history of a run");
    case FileKind::kIds:
      return require(head.starts_with("id\n"), "ids of vectors");
    case FileKind::kIndex:
      return require(has_metadata(path, kIndexKey), "index");
    case FileKind::kReport:
      return require(head.starts_with(kReportStart), "report of a run");
    case FileKind::kOnnx:  // A ModelProto starts with the tag of its first field, ir_version.
      return require(head.starts_with('\x08'), "ONNX graph");
  }
}

}  // namespace sparsetrain
