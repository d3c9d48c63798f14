// The commands that examine the machine.

#include <fmt/format.h>

#include <cstdlib>
#include <iostream>

#include "sparsetrain/names.hpp"
#include "tools/commands.hpp"
#include "tools/console.hpp"
#include "tools/flags.hpp"
#include "tools/json_output.hpp"

namespace sparsetrain::command {
namespace {

void print_table(const DeviceParity& device) {
  std::cout << fmt::format("{}\n  layer  tensor           largest error  rounding explains\n",
                           device.device);
  for (const Discrepancy& tensor : device.tensors) {
    std::cout << fmt::format("  {:>5}  {:<15}  {:>13.1e}  {:>17.1e}{}\n", tensor.layer,
                             tensor.tensor, tensor.error, tensor.bound,
                             tensor.is_explained() ? "" : "  TOO LARGE");
  }
  if (device.relu_flips > 0) {
    std::cout << fmt::format(
        "  {} within rounding of zero fell on the other side, which is allowed for\n",
        counted(device.relu_flips, "ReLU"));
  }
}

}  // namespace

int parity(const Arguments& arguments) {
  const std::optional<TrainFlags> flags = parse_parity(arguments);
  if (!flags) return 0;
  Console console(flags->quiet);
  const Dataset data = console.load(flags->data, flags->labels, flags->reading);
  if (const char* tf32 = std::getenv("NVIDIA_TF32_OVERRIDE")) {
    console.say(fmt::format(
        "NVIDIA_TF32_OVERRIDE is {}. Anything but 0 may make cuBLAS round to TF32.", tf32));
  }
  const ParityReport report = check_parity(data, flags->trainer, flags->fit.batch_size);
  console.report(report.ignored);
  if (flags->json) {
    print_json(report, console.remarks());
  } else {
    for (const DeviceParity& device : report.devices) print_table(device);
  }
  const std::string_view precision = name_of(flags->trainer.hardware.precision, kPrecisionNames);
  if (!report.agrees()) {
    throw Error(fmt::format(
        "a device differs from float64 by more than rounding explains. Unset "
        "NVIDIA_TF32_OVERRIDE, check that no value overflows {}, or use another device.",
        precision));
  }
  console.say(fmt::format("On {}, every difference is {} rounding.", counted(report.rows, "row"),
                          precision));
  return 0;
}

int devices(const Arguments& arguments) {
  const std::optional<CommonFlags> flags = parse_devices(arguments);
  if (!flags) return 0;
  const std::string cpu = describe_hardware({.device = DeviceKind::kCpu});
  const GpuSurvey survey = survey_gpus();
  if (flags->json) {
    print_json(cpu, survey);
    return 0;
  }
  std::cout << cpu << '\n';
  if (!survey.problem.empty()) std::cout << "No GPU: found " << survey.problem << '\n';
  for (const Gpu& gpu : survey.gpus) {
    std::cout << fmt::format("GPU {} ({}), compute capability {}, {:.1f} GB{}\n", gpu.ordinal,
                             gpu.name, gpu.compute_capability,
                             static_cast<double>(gpu.memory) / 1e9,
                             gpu.problem.empty() ? "" : ": not usable, " + gpu.problem);
  }
  return 0;
}

}  // namespace sparsetrain::command
