#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "benchmarks/common/workload_files.hpp"

// A case is named KIND/SUBJECT/SHAPE/CONTESTANT, which is how kernel_runs.py reads it.

namespace sparsetrain::benchmark {

inline constexpr const char* kOurs = "sparsetrain";

/// What one call does. A byte that is read and written back counts once.
struct Work {
  Index flops = 0;
  Index bytes = 0;
};

using Call = std::function<void()>;

/// Times calls, with denormals flushed as they are in a step.
void add_case(const std::string& name, Work work, Call call);

struct Contestant {
  std::string name;
  Call call;
};

/// A case for each way to fill `result`. Throws unless their first calls agree.
void add_contest(const std::string& name, Work work, std::span<float> result,
                 const std::vector<Contestant>& contestants);

using Workloads = std::map<std::string, Workload>;

void add_peak_cases(const Workloads& workloads);
void add_dense_cases(const Workloads& workloads);
void add_table_cases(const Workloads& workloads);
void add_vector_cases(const Workloads& workloads);
void add_step_cases(const Workloads& workloads);

}  // namespace sparsetrain::benchmark
