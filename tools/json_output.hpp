#pragma once

#include <string>

#include "sparsetrain/sparsetrain.hpp"
#include "tools/console.hpp"

// What --json prints: one object on standard output. A value that is not finite is null.

namespace sparsetrain::command {

inline constexpr Names<ModelSummary::Kind, 3> kModelKindNames{
    {{"model", ModelSummary::Kind::kModel},
     {"checkpoint", ModelSummary::Kind::kCheckpoint},
     {"bare weights", ModelSummary::Kind::kBareWeights}}};

void print_json(const Explanation& found, const Remarks& remarks);
void print_json(const Evaluation& scores, const Remarks& remarks);
void print_json(const DataSummary& data);
void print_json(const ModelSummary& model);
void print_json(const Conversion& done, const std::string& output, const Remarks& remarks);
void print_json(const IndexReport& index, const Remarks& remarks);
void print_json(const std::string& cpu, const GpuSurvey& survey);
void print_json(const ParityReport& report, const Remarks& remarks);
void print_json(const Predictions& predictions, const std::string& output, const Remarks& remarks);

}  // namespace sparsetrain::command
