#ifndef SPARSETRAIN_SPARSETRAIN_H
#define SPARSETRAIN_SPARSETRAIN_H

/* The predictor, for C99 and for languages that call C. Each function does what its namesake in
 * predictor.hpp does. An array may be null where its count is 0. */

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sparsetrain_predictor sparsetrain_predictor; /* for any number of threads */
typedef struct sparsetrain_workspace sparsetrain_workspace; /* for one call at a time */

typedef enum sparsetrain_status {
  SPARSETRAIN_OK = 0,
  SPARSETRAIN_FAILED = 1,   /* while running, as when memory runs out */
  SPARSETRAIN_BAD_INPUT = 2 /* A file or an argument cannot be used. */
} sparsetrain_status;

/* Flags, to be joined with |. A function refuses those that are not for it. */
enum {
  SPARSETRAIN_MAP = 1,           /* open: maps the file in place of copying it */
  SPARSETRAIN_VERIFY = 2,        /* open: compares the checksum of a mapped file too */
  SPARSETRAIN_LOGITS = 4,        /* scores, scores_of, score_candidates, top_k, top_k_among */
  SPARSETRAIN_EXCLUDE_SEEN = 8,  /* top_k, top_k_among */
  SPARSETRAIN_INCLUDE_SEEN = 16, /* top_k, top_k_among */
  SPARSETRAIN_INDEX = 32,        /* open: opens the index beside the model too */
  SPARSETRAIN_APPROXIMATE = 64   /* top_k, top_k_among, similar */
};

/* Set one of `columns`, `ids` and `numeric_ids`, and leave the others null. */
typedef struct sparsetrain_row {
  size_t count;
  const int32_t* columns;
  const float* values;    /* If null, all are 1. */
  const char* const* ids; /* each ending in a 0 byte */
  const uint64_t* numeric_ids;
  const double* times; /* may be null, and is read only by a model with a half-life */
} sparsetrain_row;

/* The outputs that a ranking may have, and those that it may not. */
typedef struct sparsetrain_filter {
  const int32_t* only; /* If null, all are allowed. */
  size_t only_count;
  const int32_t* exclude;
  size_t exclude_count;
} sparsetrain_filter;

/* One cell of a table's row. If `text` is null it is `number`, and NaN stands for a missing one. */
typedef struct sparsetrain_field {
  const char* name;
  const char* text;
  double number;
} sparsetrain_field;

typedef struct sparsetrain_scored {
  int32_t item;
  float score;
} sparsetrain_scored;

/* Why this thread's last failed call failed. The text lasts until its next failure. */
const char* sparsetrain_last_error(void);

sparsetrain_status sparsetrain_open(const char* path, unsigned flags,
                                    sparsetrain_predictor** predictor);
void sparsetrain_close(sparsetrain_predictor* predictor);

sparsetrain_status sparsetrain_workspace_create(const sparsetrain_predictor* predictor,
                                                sparsetrain_workspace** workspace);
void sparsetrain_workspace_free(sparsetrain_workspace* workspace);
int64_t sparsetrain_ignored(const sparsetrain_workspace* workspace);

int64_t sparsetrain_features(const sparsetrain_predictor* predictor);
int64_t sparsetrain_outputs(const sparsetrain_predictor* predictor);
int64_t sparsetrain_embedding_size(const sparsetrain_predictor* predictor);
int64_t sparsetrain_vector_size(const sparsetrain_predictor* predictor);

/* `*length` bytes, with no 0 after them, that last until the predictor is closed. */
sparsetrain_status sparsetrain_output_name(const sparsetrain_predictor* predictor, int64_t output,
                                           const char** name, size_t* length);

/* -1 if there is none. */
int32_t sparsetrain_find_output(const sparsetrain_predictor* predictor, const char* name);

int64_t sparsetrain_fields(const sparsetrain_predictor* predictor);

/* It ends in a 0 byte, and lasts until the predictor is closed. Null if there is no such field. */
const char* sparsetrain_field_name(const sparsetrain_predictor* predictor, int64_t field);

/* Sets `*row` to arrays that lie in the workspace until it encodes another. */
sparsetrain_status sparsetrain_encode(const sparsetrain_predictor* predictor,
                                      const sparsetrain_field* fields, size_t count,
                                      sparsetrain_row* row, sparsetrain_workspace* workspace);

/* `capacity` is how many numbers the buffer before it holds. */
sparsetrain_status sparsetrain_scores(const sparsetrain_predictor* predictor,
                                      const sparsetrain_row* row, float* scores, size_t capacity,
                                      sparsetrain_workspace* workspace, unsigned flags);

/* Both `candidates` and `scores` have `count` elements. */
sparsetrain_status sparsetrain_scores_of(const sparsetrain_predictor* predictor,
                                         const sparsetrain_row* row, const int32_t* candidates,
                                         float* scores, size_t count,
                                         sparsetrain_workspace* workspace, unsigned flags);

/* `candidates` has `count` times `fields_each` elements. */
sparsetrain_status sparsetrain_score_candidates(const sparsetrain_predictor* predictor,
                                                const sparsetrain_field* context,
                                                size_t context_count,
                                                const sparsetrain_field* candidates, size_t count,
                                                size_t fields_each, float* scores, size_t capacity,
                                                sparsetrain_workspace* workspace, unsigned flags);

/* Fills the first `*found` of the `k` elements of `best`. */
sparsetrain_status sparsetrain_top_k(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, const int32_t* exclude,
                                     size_t exclude_count, sparsetrain_scored* best, size_t k,
                                     size_t* found, sparsetrain_workspace* workspace,
                                     unsigned flags);

/* These two do likewise. `filter` may be null. */
sparsetrain_status sparsetrain_top_k_among(const sparsetrain_predictor* predictor,
                                           const sparsetrain_row* row,
                                           const sparsetrain_filter* filter,
                                           sparsetrain_scored* best, size_t k, size_t* found,
                                           sparsetrain_workspace* workspace, unsigned flags);
sparsetrain_status sparsetrain_similar(const sparsetrain_predictor* predictor, int64_t item,
                                       const sparsetrain_filter* filter, sparsetrain_scored* best,
                                       size_t k, size_t* found, sparsetrain_workspace* workspace,
                                       unsigned flags);

sparsetrain_status sparsetrain_user_vector(const sparsetrain_predictor* predictor,
                                           const sparsetrain_row* row, float* vector,
                                           size_t capacity, sparsetrain_workspace* workspace);
sparsetrain_status sparsetrain_item_vector(const sparsetrain_predictor* predictor, int64_t item,
                                           float* vector, size_t capacity);

sparsetrain_status sparsetrain_embed(const sparsetrain_predictor* predictor,
                                     const sparsetrain_row* row, float* embedding, size_t capacity,
                                     sparsetrain_workspace* workspace);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#endif
