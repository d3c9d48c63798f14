#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

#include "sparsetrain/columns.hpp"
#include "sparsetrain/options.hpp"
#include "sparsetrain/types.hpp"

// How flags and model files spell the enumerations.

namespace sparsetrain {

template <class Enum, std::size_t N>
using Names = std::array<std::pair<std::string_view, Enum>, N>;

inline constexpr Names<Activation, 6> kActivationNames{{{"relu", Activation::kRelu},
                                                        {"leaky_relu", Activation::kLeakyRelu},
                                                        {"gelu", Activation::kGelu},
                                                        {"silu", Activation::kSilu},
                                                        {"tanh", Activation::kTanh},
                                                        {"sigmoid", Activation::kSigmoid}}};

inline constexpr Names<Norm, 3> kNormNames{
    {{"none", Norm::kNone}, {"layer", Norm::kLayer}, {"batch", Norm::kBatch}}};

inline constexpr Names<Initializer, 6> kInitializerNames{
    {{"auto", Initializer::kAuto},
     {"he_normal", Initializer::kHeNormal},
     {"he_uniform", Initializer::kHeUniform},
     {"glorot_normal", Initializer::kGlorotNormal},
     {"glorot_uniform", Initializer::kGlorotUniform},
     {"normal", Initializer::kNormal}}};

inline constexpr Names<Schedule, 5> kScheduleNames{{{"auto", Schedule::kAuto},
                                                    {"constant", Schedule::kConstant},
                                                    {"cosine", Schedule::kCosine},
                                                    {"step", Schedule::kStep},
                                                    {"plateau", Schedule::kPlateau}}};

inline constexpr Names<Split, 7> kSplitNames{{{"auto", Split::kAuto},
                                              {"random", Split::kRandom},
                                              {"stratified", Split::kStratified},
                                              {"group", Split::kGroup},
                                              {"time", Split::kTime},
                                              {"tail", Split::kTail},
                                              {"history", Split::kHistory}}};

inline constexpr Names<Task, 4> kTaskNames{{{"binary", Task::kBinary},
                                            {"multiclass", Task::kMulticlass},
                                            {"multilabel", Task::kMultilabel},
                                            {"regression", Task::kRegression}}};

inline constexpr Names<Loss, 6> kLossNames{{{"sigmoid", Loss::kSigmoid},
                                            {"softmax", Loss::kSoftmax},
                                            {"multinomial", Loss::kMultinomial},
                                            {"mse", Loss::kMse},
                                            {"mae", Loss::kMae},
                                            {"huber", Loss::kHuber}}};

inline constexpr Names<DataFormat, 7> kDataFormatNames{{{"table", DataFormat::kTable},
                                                        {"triplets", DataFormat::kTriplets},
                                                        {"lists", DataFormat::kLists},
                                                        {"libsvm", DataFormat::kLibsvm},
                                                        {"libffm", DataFormat::kLibsvm},
                                                        {"xgboost", DataFormat::kXgboost},
                                                        {"vw", DataFormat::kVw}}};

inline constexpr auto kOptimizerNames = [] {
  Names<Optimizer, kOptimizerTraits.size()> names{};
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = {kOptimizerTraits[i].name, static_cast<Optimizer>(i)};
  return names;
}();

inline constexpr Names<Precision, 4> kPrecisionNames{{{"fp32", Precision::kFp32},
                                                      {"tf32", Precision::kTf32},
                                                      {"bf16", Precision::kBf16},
                                                      {"fp16", Precision::kFp16}}};

inline constexpr Names<TablePrecision, 2> kTablePrecisionNames{
    {{"fp32", TablePrecision::kFp32}, {"bf16", TablePrecision::kBf16}}};

template <class Enum, std::size_t N>
constexpr std::string_view name_of(Enum value, const Names<Enum, N>& names) {
  for (const auto& [name, named] : names) {
    if (named == value) return name;
  }
  return {};
}

}  // namespace sparsetrain
