// Times the machine's peaks, each kernel, and each workload's step.
// Usage: kernel_benchmark [GOOGLE BENCHMARK'S FLAGS] FOLDER WORKLOAD...

#include <benchmark/benchmark.h>

#include <cstdio>
#include <stdexcept>

#include "base/machine.hpp"
#include "benchmarks/kernels/cases.hpp"
#include "benchmarks/kernels/library_products.hpp"

namespace sparsetrain::benchmark {
namespace {

void run_cases(const char* folder, std::span<char*> names) {
  start_libraries();
  Workloads workloads;
  for (const char* name : names) workloads.try_emplace(name, folder, name);
  ::benchmark::AddCustomContext("instruction_set", cpu::best_kernels().instruction_set);
  ::benchmark::AddCustomContext("cores", std::to_string(usable_cores()));
  ::benchmark::AddCustomContext("libraries", library_versions());
  add_peak_cases(workloads);
  add_dense_cases(workloads);
  add_table_cases(workloads);
  add_vector_cases(workloads);
  add_step_cases(workloads);
  ::benchmark::RunSpecifiedBenchmarks();
  ::benchmark::ClearRegisteredBenchmarks();  // They hold threads, and views of the workloads.
}

}  // namespace
}  // namespace sparsetrain::benchmark

int main(int argc, char** argv) {
  ::benchmark::Initialize(&argc, argv);
  try {
    if (argc < 3) throw std::invalid_argument("name the workloads' folder, and some workloads");
    sparsetrain::benchmark::run_cases(argv[1], {argv + 2, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernel_benchmark: %s\n", error.what());
    return 1;
  }
}
