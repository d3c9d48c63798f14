// How templates compiled into a .cu file hand their work to the double.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "cuda_double/extent.hpp"

namespace cuda_double {

#if __has_builtin(__builtin_clear_padding)
// Appends each word of a kernel argument that could be a pointer.
template <typename T>
void collect_words(T argument, std::vector<const void*>& words) {
  if constexpr (alignof(T) >= alignof(void*) && !std::is_arithmetic_v<T>) {
    // Stale bytes beside an int could pass for the upper half of a pointer.
    __builtin_clear_padding(&argument);
    const auto bytes = std::as_bytes(std::span(&argument, 1));
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(void*)) {
      std::memcpy(static_cast<void*>(&words.emplace_back()), &bytes[at], sizeof(void*));
    }
  }
}
#else
// Clang cannot clear padding, but can list a struct's fields. It gives a field that is an array
// or has constructors by its address, after a format that holds "*%p".
template <typename T>
void collect_words(const T& argument, std::vector<const void*>& words) {
  if constexpr (std::is_pointer_v<T>) {
    words.push_back(argument);
  } else if constexpr (std::is_array_v<T>) {
    for (const auto& element : argument) collect_words(element, words);
  } else if constexpr (std::is_class_v<T>) {
    const auto take = [&](std::string_view format, auto... values) {
      if constexpr (sizeof...(values) > 0) {
        const auto field = std::get<sizeof...(values) - 1>(std::tie(values...));
        if constexpr (requires { *field; }) {
          if (format.find("*%p") != format.npos) return collect_words(*field, words);
        }
        collect_words(field, words);
      }
    };
    __builtin_dump_struct(&argument, take);
  }
}
#endif

cudaError_t launch_threads(const cudaLaunchConfig_t& config, const void* kernel,
                           const std::vector<const void*>& argument_words,
                           const std::function<void()>& thread);

template <typename... Parameters, typename... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                   Arguments&&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...), "arguments are copied as bytes");
  return [&](Parameters... copies) {
    std::vector<const void*> words;
    (collect_words(copies, words), ...);
    return launch_threads(*config, reinterpret_cast<const void*>(kernel), words,
                          [=] { kernel(copies...); });
  }(std::forward<Arguments>(arguments)...);
}

// A device-wide CUB algorithm.
struct Algorithm {
  const char* name;
  bool arguments_in_range;
  std::vector<Extent> ranges;  // No two may overlap.
  std::function<void()> run;
};

// With null storage, only reports how much is needed.
cudaError_t launch_algorithm(void* storage, std::size_t& storage_bytes, cudaStream_t stream,
                             const Algorithm& algorithm);

}  // namespace cuda_double
