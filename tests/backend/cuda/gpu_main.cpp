#include <gtest/gtest.h>

#include <iostream>

#include "backend/cuda/module.hpp"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  ::testing::InitGoogleTest(&argc, argv);
  const sparsetrain::GpuSurvey survey = sparsetrain_cuda_module()->list_devices(60);
  if (!survey.usable().empty()) return RUN_ALL_TESTS();
  std::cout << "Skipped: there is no GPU (" << survey.problem << ")\n";
  return kSkipped;
}
