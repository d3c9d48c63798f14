// Loads a file as the command does, and prints its size and the time that took as JSON.

#include <fmt/format.h>

#include <chrono>
#include <stdexcept>

#include "sparsetrain/dataset.hpp"

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw std::invalid_argument("Usage: load_benchmark FILE [TARGET]");
  const auto start = std::chrono::steady_clock::now();
  const sparsetrain::Dataset data =
      sparsetrain::load_dataset(argv[1], {}, {.columns = {.target = {argv + 2, argv + argc}}});
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("{{\"seconds\": {}, \"size\": [{}, {}, {}]}}\n", taken.count(), data.rows(),
             data.columns(), data.nonzeros());
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
