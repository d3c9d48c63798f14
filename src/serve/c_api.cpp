#include <cstddef>
#include <exception>

#include "base/errors.hpp"
#include "serve/scorer.hpp"
#include "sparsetrain/sparsetrain.h"

// NOLINTBEGIN(readability-identifier-naming)
struct sparsetrain_predictor : sparsetrain::serve::Scorer {
  using Scorer::Scorer;
};
struct sparsetrain_workspace : sparsetrain::serve::Scratch {};
// NOLINTEND(readability-identifier-naming)

namespace sparsetrain::c_api {
namespace {

static_assert(sizeof(Scored) == sizeof(sparsetrain_scored) &&
              offsetof(Scored, score) == offsetof(sparsetrain_scored, score));

/// It keeps the exception that owns its text, since copying that could throw again.
struct Failure {
  std::exception_ptr owner;
  const char* text = "";
};
thread_local Failure last_failure;

template <class Call>
sparsetrain_status guarded(const Call& call) noexcept {
  try {
    call();
    return SPARSETRAIN_OK;
  } catch (const std::exception& error) {
    last_failure = {std::current_exception(), error.what()};
    return dynamic_cast<const InputError*>(&error) != nullptr ? SPARSETRAIN_BAD_INPUT
                                                              : SPARSETRAIN_FAILED;
  }
}

template <class T>
T& given(T* pointer, std::string_view name) {
  if (pointer == nullptr) refuse("The argument `{}` is a null pointer.", name);
  return *pointer;
}

template <class T>
std::span<T> given(T* pointer, std::size_t count, std::string_view name) {
  return count == 0 ? std::span<T>() : std::span<T>(&given(pointer, name), count);
}

serve::AnyRow given_row(const sparsetrain_row* pointer) {
  const sparsetrain_row& row = given(pointer, "row");
  if (row.count > 0 && row.columns == nullptr && row.ids == nullptr && row.numeric_ids == nullptr) {
    refuse("The row has a count of {}, but no columns, ids or numeric_ids.", row.count);
  }
  const auto all = [&](auto* first) { return std::span(first, first == nullptr ? 0 : row.count); };
  return {
      {.columns = all(row.columns), .values = all(row.values), .numeric_ids = all(row.numeric_ids)},
      all(row.ids)};
}

Field given_field(const void* first, Index i) {
  const sparsetrain_field& field = static_cast<const sparsetrain_field*>(first)[i];
  const char* name = &given(field.name, "fields[].name");
  return field.text != nullptr ? Field{name, field.text} : Field{name, field.number};
}

void require_flags(unsigned flags, unsigned taken) {
  if ((flags & ~taken) != 0) refuse("This function does not take the flags {}.", flags & ~taken);
}

ScoreOptions score_options(unsigned flags) {
  require_flags(flags, SPARSETRAIN_LOGITS);
  return {.logits = flags != 0};
}

}  // namespace

extern "C" {

const char* sparsetrain_last_error() { return last_failure.text; }

sparsetrain_status sparsetrain_open(const char* path, unsigned flags,
                                    sparsetrain_predictor** predictor) {
  return guarded([&] {
    given(predictor, "predictor") = nullptr;
    require_flags(flags, SPARSETRAIN_MAP | SPARSETRAIN_VERIFY);
    OpenOptions options{.map = (flags & SPARSETRAIN_MAP) != 0};
    if ((flags & SPARSETRAIN_VERIFY) != 0) options.verify = true;
    *predictor = new sparsetrain_predictor(&given(path, "path"), options);
  });
}

void sparsetrain_close(sparsetrain_predictor* predictor) { delete predictor; }

sparsetrain_status sparsetrain_workspace_create(const sparsetrain_predictor* predictor,
                                                sparsetrain_workspace** workspace) {
  return guarded([&] {
    given(workspace, "workspace") = nullptr;
    auto made = std::make_unique<sparsetrain_workspace>();
    given(predictor, "predictor").reserve(*made);
    *workspace = made.release();
  });
}

void sparsetrain_workspace_free(sparsetrain_workspace* workspace) { delete workspace; }

int64_t sparsetrain_ignored(const sparsetrain_workspace* workspace) {
  return workspace == nullptr ? 0 : workspace->ignored;
}

int64_t sparsetrain_features(const sparsetrain_predictor* predictor) {
  return predictor == nullptr ? 0 : predictor->schema().features;
}

int64_t sparsetrain_outputs(const sparsetrain_predictor* predictor) {
  return predictor == nullptr ? 0 : predictor->outputs();
}

int64_t sparsetrain_embedding_size(const sparsetrain_predictor* predictor) {
  return predictor == nullptr ? 0 : predictor->embedding_size();
}

sparsetrain_status sparsetrain_output_name(const sparsetrain_predictor* predictor, int64_t output,
                                           const char** name, size_t* length) {
  return guarded([&] {
    const std::string_view found = given(predictor, "predictor").output_name(output);
    given(name, "name") = found.data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
    given(length, "length") = found.size();
  });
}

int32_t sparsetrain_find_output(const sparsetrain_predictor* predictor, const char* name) {
  return predictor == nullptr || name == nullptr ? -1 : predictor->find_output(name).value_or(-1);
}

int64_t sparsetrain_fields(const sparsetrain_predictor* predictor) {
  return predictor == nullptr ? 0 : predictor->fields().count();
}

const char* sparsetrain_field_name(const sparsetrain_predictor* predictor, int64_t field) {
  const char* name = nullptr;
  guarded([&] { name = given(predictor, "predictor").fields().name(field).c_str(); });
  return name;
}

sparsetrain_status sparsetrain_encode(const sparsetrain_predictor* predictor,
                                      const sparsetrain_field* fields, size_t count,
                                      sparsetrain_row* row, sparsetrain_workspace* workspace) {
  return guarded([&] {
    given(row, "row") = {};
    const std::span all = given(fields, count, "fields");
    const SparseRow encoded =
        given(predictor, "predictor")
            .encode({all.data(), std::ssize(all), given_field}, given(workspace, "workspace"));
    *row = {encoded.columns.size(), encoded.columns.data(), encoded.values.data(), nullptr,
            nullptr};
  });
}

sparsetrain_status sparsetrain_scores(const sparsetrain_predictor* predictor,
                                      const sparsetrain_row* row, float* scores, size_t capacity,
                                      sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(predictor, "predictor")
        .scores(given_row(row), given(scores, capacity, "scores"), given(workspace, "workspace"),
                score_options(flags));
  });
}

sparsetrain_status sparsetrain_scores_of(const sparsetrain_predictor* predictor,
                                         const sparsetrain_row* row, const int32_t* candidates,
                                         float* scores, size_t count,
                                         sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(predictor, "predictor")
        .scores_of(given_row(row), given(candidates, count, "candidates"),
                   given(scores, count, "scores"), given(workspace, "workspace"),
                   score_options(flags));
  });
}

sparsetrain_status sparsetrain_top_k(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, const int32_t* exclude,
                                     size_t exclude_count, sparsetrain_scored* best, size_t k,
                                     size_t* found, sparsetrain_workspace* workspace,
                                     unsigned flags) {
  return guarded([&] {
    given(found, "found") = 0;
    require_flags(flags, SPARSETRAIN_LOGITS | SPARSETRAIN_EXCLUDE_SEEN);
    const TopKOptions options{.exclude = given(exclude, exclude_count, "exclude"),
                              .exclude_seen = (flags & SPARSETRAIN_EXCLUDE_SEEN) != 0,
                              .logits = (flags & SPARSETRAIN_LOGITS) != 0};
    const std::span<Scored> places = given(reinterpret_cast<Scored*>(best), k, "best");
    *found = given(predictor, "predictor")
                 .top_k(given_row(row), places, given(workspace, "workspace"), options)
                 .size();
  });
}

sparsetrain_status sparsetrain_embed(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, float* embedding, size_t capacity,
                                     sparsetrain_workspace* workspace) {
  return guarded([&] {
    given(predictor, "predictor")
        .embed(given_row(row), given(embedding, capacity, "embedding"),
               given(workspace, "workspace"));
  });
}

}  // extern "C"

}  // namespace sparsetrain::c_api
