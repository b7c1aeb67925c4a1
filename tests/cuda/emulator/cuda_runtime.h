// Stands in for the CUDA runtime, so that the unchanged kernels and launches run on the CPU.
//
// Blocks run one after another. A block's threads are fibers, each of which runs to its next
// barrier in turn. A missing barrier shows in only one order of turns, so stream 1 reverses it.
// On stream 2, launches are counted but not run.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static

struct dim3 {
  unsigned x;
  dim3(unsigned size = 1) : x(size) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, cudaErrorDivergedBarrier };
using cudaStream_t = struct EmulatedStream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

struct cudaFuncAttributes {};

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) {
  return cudaSuccess;
}

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "only some threads reached a barrier"; }

extern "C" {
[[gnu::visibility("default"), gnu::used]] inline int64_t emulated_launches = 0;
}

namespace emulator {

enum class Wait { kNothing, kWarp, kBlock, kFinished };

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(1 << 15);
  Wait wait;
  uint64_t shuffled[2];
  int shuffles;
};

inline ucontext_t scheduler;
inline std::vector<Fiber> fibers;
inline std::function<void()> body;

inline void wait_for(Wait wait) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.wait = wait;
  swapcontext(&fiber.context, &scheduler);
}

// Runs one warp until it reaches a block barrier or its end. Shuffles hold back no other warp.
inline Wait run_warp(unsigned warp, bool reversed) {
  for (;;) {
    for (unsigned lane = 0; lane < 32; ++lane) {
      threadIdx.x = 32 * warp + (reversed ? 31 - lane : lane);
      swapcontext(&scheduler, &fibers[threadIdx.x].context);
    }
    const Wait wait = fibers[32 * warp].wait;
    for (unsigned lane = 0; lane < 32; ++lane)
      if (fibers[32 * warp + lane].wait != wait) return Wait::kNothing;
    if (wait != Wait::kWarp) return wait;
  }
}

inline cudaError_t run_block(bool reversed) {
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    fiber.context.uc_link = &scheduler;
    fiber.shuffles = 0;
    makecontext(&fiber.context, [] { body(), fibers[threadIdx.x].wait = Wait::kFinished; }, 0);
  }
  const unsigned warps = fibers.size() / 32;
  for (Wait wait = Wait::kBlock; wait != Wait::kFinished;) {
    for (unsigned turn = 0; turn < warps; ++turn) {
      const Wait reached = run_warp(reversed ? warps - 1 - turn : turn, reversed);
      if (reached == Wait::kNothing || (turn > 0 && reached != wait))
        return cudaErrorDivergedBarrier;
      wait = reached;
    }
  }
  return cudaSuccess;
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait_for(emulator::Wait::kBlock); }

inline void __threadfence() {}

template <class T>
T __shfl_down_sync(unsigned, T value, int offset) {
  emulator::Fiber& fiber = emulator::fibers[threadIdx.x];
  const int slot = fiber.shuffles++ % 2;
  std::memcpy(&fiber.shuffled[slot], &value, sizeof value);
  emulator::wait_for(emulator::Wait::kWarp);
  if (threadIdx.x % 32 + offset < 32)
    std::memcpy(&value, &emulator::fibers[threadIdx.x + offset].shuffled[slot], sizeof value);
  return value;
}

template <class T>
T atomicExch(T* place, T value) {
  return std::exchange(*place, value);
}

template <class T>
T atomicAdd(T* place, T value) {
  return std::exchange(*place, *place + value);
}

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel,
                               Arguments... arguments) {
  ++emulated_launches;
  if (reinterpret_cast<uintptr_t>(config->stream) == 2) return cudaSuccess;
  const bool reversed = config->stream != nullptr;
  gridDim = config->gridDim, blockDim = config->blockDim;
  emulator::fibers.resize(config->blockDim.x);
  emulator::body = [&] { kernel(arguments...); };
  for (unsigned turn = 0; turn < gridDim.x; ++turn) {
    blockIdx.x = reversed ? gridDim.x - 1 - turn : turn;
    if (const cudaError_t status = emulator::run_block(reversed)) return status;
  }
  return cudaSuccess;
}
