#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "contrasts.cuh"
#include "gram.cuh"
#include "lasso_path.cuh"
#include "launches.h"
#include "node_losses.cuh"
#include "pruned_scores.cuh"

namespace torchlingam::cuda {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

struct Grid {
  Grid(int64_t blocks, int threads = kThreads) : blocks(blocks), threads(threads) {}
  int64_t blocks;
  int threads;
};

// This runtime is linked statically, apart from torch's, so it is told the device itself. Python
// holds torch's own guard around the call, which puts the caller's device back.
template <class... Parameters, class... Arguments>
void launch(Stream stream, Grid grid, void (*kernel)(Parameters...), Arguments... arguments) {
  const auto [blocks, threads] = grid;
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::length_error("the job needs over 2^31 thread blocks");
  check(cudaSetDevice(stream.device));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.stream = reinterpret_cast<cudaStream_t>(stream.handle);
  check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace

void probe(Stream stream) {
  check(cudaSetDevice(stream.device));
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, project_pairs));
}

int64_t segments(int64_t rows) { return (rows + kSegmentRows - 1) / kSegmentRows; }

template <class Real>
void contrasts(Stream stream, const Real* columns, int64_t variables, int64_t rows, double* sums) {
  launch(stream, variables * segments(rows), column_sums<Real>, columns, variables, rows, sums);
}

template void contrasts(Stream, const float*, int64_t, int64_t, double*);
template void contrasts(Stream, const double*, int64_t, int64_t, double*);

void contrasts_backward(Stream stream, const double* columns, int64_t variables, int64_t rows,
                        const Contrasts* weights, double* gradient) {
  launch(stream, variables * segments(rows), column_gradient, columns, variables, rows, weights,
         gradient);
}

void projections(Stream stream, const double* factor, int64_t variables, int64_t rank,
                 const int64_t* pairs, int64_t count, Projection* out) {
  launch(stream, count, project_pairs, factor, variables, rank, pairs, out);
}

void pair_contrasts(Stream stream, const double* columns, const float* columns32, int64_t rows,
                    const int64_t* pairs, const Projection* projections, int64_t count,
                    double* sums) {
  launch(stream, count * segments(rows), pair_sums, columns, columns32, rows, pairs, projections,
         count, sums);
}

void pair_contrasts_backward(Stream stream, const double* columns, int64_t members,
                             int64_t variables, int64_t rows, const Projection* projections,
                             const Contrasts* weights, double* gradient, double* by_slope) {
  const int64_t items = members * variables, cells = items * variables;
  launch(stream, items * segments(rows), pair_gradient, columns, items, variables, rows,
         projections, weights, gradient);
  launch(stream, cells * segments(rows), slope_gradient, columns, cells, variables, rows,
         projections, weights, by_slope);
}

void deflate(Stream stream, double* columns, float* columns32, double* factor, int64_t members,
             int64_t variables, int64_t rows, int64_t rank, const bool* remaining,
             const int64_t* chosen, Projection* projections, Contrasts* sums, double* entropies) {
  const int64_t items = members * variables;
  launch(stream, items, deflate_factor, factor, variables, rank, remaining, chosen, projections);
  launch(stream, items * segments(rows), deflate_rows, columns, columns32, items, variables, rows,
         remaining, chosen, projections, reinterpret_cast<double*>(sums));
  launch(stream, items, renew_entropies, sums, segments(rows), rows, remaining, entropies);
}

int64_t contest_workspace(int64_t members, int64_t variables) {
  const int64_t items = members * variables, cells = items * variables;
  return kMostWaves * sizeof(Count) + items * sizeof(Standing) + cells / 2 * sizeof(QueuedPair) +
         cells * (sizeof(double) + sizeof(int));
}

void pruned_scores(Stream stream, const double* columns, const float* columns32,
                   const double* factor, int64_t members, int64_t variables, int64_t rows,
                   int64_t rank, const double* entropies, const bool* remaining,
                   const bool* candidates, float* last_penalties, double margin, int growth,
                   int64_t blocks, char* workspace, double* scores, Count* evaluated) {
  const int64_t items = members * variables, cells = items * variables;
  auto* queued = reinterpret_cast<Count*>(workspace);
  auto* standings = reinterpret_cast<Standing*>(queued + kMostWaves);
  auto* queue = reinterpret_cast<QueuedPair*>(standings + items);
  auto* penalties = reinterpret_cast<double*>(queue + cells / 2);
  auto* waves = reinterpret_cast<int*>(penalties + cells);
  const Contest contest{columns,   columns32, factor,     variables,      rows,   rank,
                        entropies, remaining, candidates, last_penalties, margin, evaluated,
                        queued,    standings, queue,      penalties,      waves};
  blocks = std::min(blocks, cells / 2 * segments(rows));
  int wave = 0;
  const auto meet = [&](int width) {
    launch(stream, items, queue_wave, contest, ++wave, width);
    launch(stream, blocks, evaluate_wave, contest, wave, segments(rows));
  };
  launch(stream, items, open_contest, contest);
  if (growth > 1) {
    meet(1);
    meet(0);
    for (int width = growth; width < variables && width <= kThreads; width *= growth) meet(width);
  }
  meet(kEveryRival);
  launch(stream, items, close_contest, contest, scores);
}

void gram_sums(Stream stream, const double* x, const double* y, int64_t members, int64_t x_columns,
               int64_t y_columns, int64_t rows, double* sums) {
  launch(stream, members * rows, gram_row_sums, x, y, x_columns, y_columns, rows, sums);
}

void gram_gradient(Stream stream, const double* x, const double* y, int64_t members,
                   int64_t x_columns, int64_t y_columns, int64_t rows, const double* offsets,
                   double* gradient) {
  launch(stream, members * rows, gram_row_gradient, x, y, x_columns, y_columns, rows, offsets,
         gradient);
}

template <class Real>
void gram_factor(Stream stream, const Real* points, int64_t members, int64_t columns, int64_t rows,
                 int64_t max_rank, double tolerance, int64_t blocks, Pivot* pivots, Real* factor,
                 Real* diagonal, int64_t* ranks, double* remainders) {
  Pivot *offered = pivots, *next = pivots + members * blocks;
  for (int64_t rank = 0; rank <= max_rank; ++rank, std::swap(offered, next))
    launch(stream, members * blocks, factor_step<Real>, points, blocks, columns, rows, max_rank,
           rank, tolerance, offered, next, factor, diagonal, ranks, remainders);
}

template void gram_factor(Stream, const float*, int64_t, int64_t, int64_t, int64_t, double, int64_t,
                          Pivot*, float*, float*, int64_t*, double*);
template void gram_factor(Stream, const double*, int64_t, int64_t, int64_t, int64_t, double,
                          int64_t, Pivot*, double*, double*, int64_t*, double*);

void lasso(Stream stream, const double* factor, const double* crossed, bool has_gram,
           int64_t members, int64_t variables, int64_t rank, int64_t targets, const double* weights,
           int64_t capacity, double* workspace, int64_t blocks, const double* settings,
           int64_t count, bool* pending, double* coefficients) {
  const LassoBatch batch{factor, crossed, has_gram, members,  variables,
                         rank,   targets, weights,  capacity, workspace};
  launch(stream, blocks, lasso_paths, batch, settings, count, pending, coefficients);
}

void node_losses(Stream stream, const double* features, const float* floats, int64_t rows,
                 const int64_t* nodes, const int64_t* jobs, int64_t count, int64_t most_terms,
                 int64_t most_parents, double bandwidth, double penalty, int64_t blocks,
                 int threads, float* workspace, double* losses) {
  const NodeJobs batch{features, floats,     rows,         nodes,     jobs,
                       count,    most_terms, most_parents, bandwidth, penalty};
  launch(stream, {blocks, threads}, job_losses, batch, workspace, losses);
}

}  // namespace torchlingam::cuda
