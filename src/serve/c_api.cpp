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

serve::AnyRow given_row(const sparsetrain_predictor* predictor, const sparsetrain_row* pointer) {
  const bool decays = given(predictor, "predictor").network().encoding.log.half_life > 0;
  const sparsetrain_row& row = given(pointer, "row");
  if (row.count > 0 && row.columns == nullptr && row.ids == nullptr && row.numeric_ids == nullptr) {
    refuse("The row has a count of {}, but no columns, ids or numeric_ids.", row.count);
  }
  const auto all = [&](auto* first) { return std::span(first, first == nullptr ? 0 : row.count); };
  return {{.columns = all(row.columns),
           .values = all(row.values),
           .numeric_ids = all(row.numeric_ids),
           .times = decays ? all(row.times) : std::span<const double>()},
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

TopKOptions ranking_options(const sparsetrain_filter* filter, unsigned flags) {
  TopKOptions options{.exclude_seen = (flags & SPARSETRAIN_EXCLUDE_SEEN) != 0,
                      .logits = (flags & SPARSETRAIN_LOGITS) != 0,
                      .include_seen = (flags & SPARSETRAIN_INCLUDE_SEEN) != 0,
                      .approximate = (flags & SPARSETRAIN_APPROXIMATE) != 0};
  if (filter == nullptr) return options;
  options.exclude = given(filter->exclude, filter->exclude_count, "exclude");
  if (filter->only != nullptr || filter->only_count > 0)
    options.only = given(filter->only, filter->only_count, "only");
  return options;
}

std::span<Scored> given_places(sparsetrain_scored* best, std::size_t k) {
  return given(reinterpret_cast<Scored*>(best), k, "best");
}

serve::FieldReader::Fields given_fields(const sparsetrain_field* fields, std::size_t count,
                                        std::string_view name) {
  const std::span all = given(fields, count, name);
  return {all.data(), std::ssize(all), given_field};
}

}  // namespace

extern "C" {

const char* sparsetrain_last_error() { return last_failure.text; }

sparsetrain_status sparsetrain_open(const char* path, unsigned flags,
                                    sparsetrain_predictor** predictor) {
  return guarded([&] {
    given(predictor, "predictor") = nullptr;
    require_flags(flags, SPARSETRAIN_MAP | SPARSETRAIN_VERIFY | SPARSETRAIN_INDEX);
    OpenOptions options{.map = (flags & SPARSETRAIN_MAP) != 0,
                        .index = (flags & SPARSETRAIN_INDEX) != 0};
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

int64_t sparsetrain_vector_size(const sparsetrain_predictor* predictor) {
  return predictor == nullptr ? 0 : predictor->vector_size();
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
    const SparseRow encoded =
        given(predictor, "predictor")
            .encode(given_fields(fields, count, "fields"), given(workspace, "workspace"));
    row->count = encoded.columns.size();
    row->columns = encoded.columns.data();
    row->values = encoded.values.data();
  });
}

sparsetrain_status sparsetrain_scores(const sparsetrain_predictor* predictor,
                                      const sparsetrain_row* row, float* scores, size_t capacity,
                                      sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(predictor, "predictor")
        .scores(given_row(predictor, row), given(scores, capacity, "scores"),
                given(workspace, "workspace"), score_options(flags));
  });
}

sparsetrain_status sparsetrain_scores_of(const sparsetrain_predictor* predictor,
                                         const sparsetrain_row* row, const int32_t* candidates,
                                         float* scores, size_t count,
                                         sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(predictor, "predictor")
        .scores_of(given_row(predictor, row), given(candidates, count, "candidates"),
                   given(scores, count, "scores"), given(workspace, "workspace"),
                   score_options(flags));
  });
}

sparsetrain_status sparsetrain_top_k(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, const int32_t* exclude,
                                     size_t exclude_count, sparsetrain_scored* best, size_t k,
                                     size_t* found, sparsetrain_workspace* workspace,
                                     unsigned flags) {
  const sparsetrain_filter filter{nullptr, 0, exclude, exclude_count};
  return sparsetrain_top_k_among(predictor, row, &filter, best, k, found, workspace, flags);
}

sparsetrain_status sparsetrain_top_k_among(const sparsetrain_predictor* predictor,
                                           const sparsetrain_row* row,
                                           const sparsetrain_filter* filter,
                                           sparsetrain_scored* best, size_t k, size_t* found,
                                           sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(found, "found") = 0;
    require_flags(flags, SPARSETRAIN_LOGITS | SPARSETRAIN_EXCLUDE_SEEN | SPARSETRAIN_INCLUDE_SEEN |
                             SPARSETRAIN_APPROXIMATE);
    *found = given(predictor, "predictor")
                 .top_k(given_row(predictor, row), given_places(best, k),
                        given(workspace, "workspace"), ranking_options(filter, flags))
                 .size();
  });
}

sparsetrain_status sparsetrain_similar(const sparsetrain_predictor* predictor, int64_t item,
                                       const sparsetrain_filter* filter, sparsetrain_scored* best,
                                       size_t k, size_t* found, sparsetrain_workspace* workspace,
                                       unsigned flags) {
  return guarded([&] {
    given(found, "found") = 0;
    require_flags(flags, SPARSETRAIN_APPROXIMATE);
    *found = given(predictor, "predictor")
                 .similar(item, given_places(best, k), given(workspace, "workspace"),
                          ranking_options(filter, flags))
                 .size();
  });
}

sparsetrain_status sparsetrain_score_candidates(const sparsetrain_predictor* predictor,
                                                const sparsetrain_field* context,
                                                size_t context_count,
                                                const sparsetrain_field* candidates, size_t count,
                                                size_t fields_each, float* scores, size_t capacity,
                                                sparsetrain_workspace* workspace, unsigned flags) {
  return guarded([&] {
    given(predictor, "predictor")
        .score_candidates(given_fields(context, context_count, "context"),
                          given_fields(candidates, count * fields_each, "candidates"),
                          static_cast<Index>(count), given(scores, capacity, "scores"),
                          given(workspace, "workspace"), score_options(flags));
  });
}

sparsetrain_status sparsetrain_user_vector(const sparsetrain_predictor* predictor,
                                           const sparsetrain_row* row, float* vector,
                                           size_t capacity, sparsetrain_workspace* workspace) {
  return guarded([&] {
    given(predictor, "predictor")
        .user_vector(given_row(predictor, row), given(vector, capacity, "vector"),
                     given(workspace, "workspace"));
  });
}

sparsetrain_status sparsetrain_item_vector(const sparsetrain_predictor* predictor, int64_t item,
                                           float* vector, size_t capacity) {
  return guarded(
      [&] { given(predictor, "predictor").item_vector(item, given(vector, capacity, "vector")); });
}

sparsetrain_status sparsetrain_embed(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, float* embedding, size_t capacity,
                                     sparsetrain_workspace* workspace) {
  return guarded([&] {
    given(predictor, "predictor")
        .embed(given_row(predictor, row), given(embedding, capacity, "embedding"),
               given(workspace, "workspace"));
  });
}

}  // extern "C"

}  // namespace sparsetrain::c_api
