#pragma once

#include <cstddef>

struct ArrowArrayStream;

/// The one entry of libsparsetrain_parquet.so. Returns whether it opened the file. If not, it
/// writes the reason, which ends in a 0 byte.
extern "C" __attribute__((visibility("default"))) bool sparsetrain_open_parquet(
    const char* path, ArrowArrayStream* stream, char* reason, std::size_t capacity) noexcept;
