#include "backend/cpu/cpu_devices.hpp"

#include <algorithm>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/thread_collective.hpp"

namespace sparsetrain::cpu {

std::vector<Device> make_devices(int replicas, int threads) {
  std::vector<Device> devices;
  for (auto& collective : make_thread_collectives(replicas)) {
    const int share = std::max((threads + replicas - 1 - collective->rank()) / replicas, 1);
    devices.push_back({make_backend(share), std::move(collective), share});
  }
  return devices;
}

}  // namespace sparsetrain::cpu
