// The kernels' launches, declared free of CUDA so that the host compiler can bind them.
#pragma once

#include "../entropy_formula.h"

namespace torchlingam::cuda {

// torch's current stream on the tensors' device.
struct Stream {
  int device;
  uintptr_t handle;
};

// See torchlingam/ops/lasso_path.py.
struct LassoBatch {
  const double* factor;
  const double* crossed;  // the factor's Gram matrix if `has_gram`, or else its transpose
  bool has_gram;
  int64_t members, variables, rank, targets;
  const double* weights;
  int64_t capacity;  // the most predictors that a model has room for
  double* workspace;
};

// In doubles, for one block. With a Gram matrix, a path keeps no vector of the factor's length.
TORCHLINGAM_SCALAR int64_t lasso_workspace(int64_t variables, int64_t rank, int64_t capacity,
                                           bool has_gram) {
  return capacity * (capacity + 5) + variables + (has_gram ? 0 : (capacity + 2) * rank);
}

// The 64-bit integer that atomicAdd takes.
using Count = unsigned long long;

inline constexpr int kMostWaves = 16;
inline constexpr int kEveryRival = -1;

struct Standing {
  double score;     // the penalties so far
  double expected;  // the remembered penalties of the rivals left
  int rivals_left;
};

struct QueuedPair {
  int first, second, segments_done;
  Count means[4];
};

// See torchlingam/ops/pruned_scores.py. Variables are numbered across the batch.
struct Contest {
  const double* columns;
  const float* columns32;
  const double* factor;
  int64_t variables, rows, rank;
  const double* entropies;
  const bool *remaining, *candidates;
  float* last_penalties;
  double margin;
  Count* evaluated;
  Count* queued;  // the queue's length in each wave
  Standing* standings;
  QueuedPair* queue;
  double* penalties;  // shaped like `last_penalties`
  int* waves;         // likewise: the wave that queued each pair, from 1, or else 0
};

// In bytes.
int64_t contest_workspace(int64_t members, int64_t variables);

struct Pivot {
  double remainder;
  int64_t row;
};

// See torchlingam/ops/node_losses.py. A job is its child, terms, parents and weights, in a row.
struct NodeJobs {
  const double* features;
  const float* floats;  // the features again, if any child is flexible
  int64_t rows;
  const int64_t *nodes, *jobs;
  int64_t count, most_terms, most_parents;
  double bandwidth, penalty;
};

enum NodeField { kLikelihood = 0, kNominal = 3, kTarget, kSpreadFirst, kSpreadWidth, kNodeFields = 10 };
inline constexpr int kMostSpreadFeatures = 48;

// Throws if the kernels cannot run on the device.
void probe(Stream);

int64_t segments(int64_t rows);

template <class Real>
void contrasts(Stream, const Real* columns, int64_t variables, int64_t rows, double* sums);
void contrasts_backward(Stream, const double* columns, int64_t variables, int64_t rows,
                        const Contrasts* weights, double* gradient);
void projections(Stream, const double* factor, int64_t variables, int64_t rank,
                 const int64_t* pairs, int64_t count, Projection* out);
void pair_contrasts(Stream, const double* columns, const float* columns32, int64_t rows,
                    const int64_t* pairs, const Projection* projections, int64_t count,
                    double* sums);
void pair_contrasts_backward(Stream, const double* columns, int64_t members, int64_t variables,
                             int64_t rows, const Projection* projections, const Contrasts* weights,
                             double* gradient, double* by_slope);
void deflate(Stream, double* columns, float* columns32, double* factor, int64_t members,
             int64_t variables, int64_t rows, int64_t rank, const bool* remaining,
             const int64_t* chosen, Projection* projections, Contrasts* sums, double* entropies);
void pruned_scores(Stream, const double* columns, const float* columns32, const double* factor,
                   int64_t members, int64_t variables, int64_t rows, int64_t rank,
                   const double* entropies, const bool* remaining, const bool* candidates,
                   float* last_penalties, double margin, int growth, int64_t blocks,
                   char* workspace, double* scores, Count* evaluated);
void gram_sums(Stream, const double* x, const double* y, int64_t members, int64_t x_columns,
               int64_t y_columns, int64_t rows, double* sums);
void gram_gradient(Stream, const double* x, const double* y, int64_t members, int64_t x_columns,
                   int64_t y_columns, int64_t rows, const double* offsets, double* gradient);
template <class Real>
void gram_factor(Stream, const Real* points, int64_t members, int64_t columns, int64_t rows,
                 int64_t max_rank, double tolerance, int64_t blocks, Pivot* pivots, Real* factor,
                 Real* diagonal, int64_t* ranks, double* remainders);
void lasso(Stream, const double* factor, const double* crossed, bool has_gram, int64_t members,
           int64_t variables, int64_t rank, int64_t targets, const double* weights,
           int64_t capacity, double* workspace, int64_t blocks, const double* settings,
           int64_t count, bool* pending, double* coefficients);
// Each of the `blocks` needs room for three columns, and has a power of two of `threads`.
void node_losses(Stream, const double* features, const float* floats, int64_t rows,
                 const int64_t* nodes, const int64_t* jobs, int64_t count, int64_t most_terms,
                 int64_t most_parents, double bandwidth, double penalty, int64_t blocks,
                 int threads, float* workspace, double* losses);

}  // namespace torchlingam::cuda
