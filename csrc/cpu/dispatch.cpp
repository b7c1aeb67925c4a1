#include "dispatch.h"

#include <atomic>
#include <stdexcept>

#include "kernels.h"

namespace torchlingam {

#define TORCHLINGAM_DECLARE_TABLE(isa)                                                     \
  namespace isa {                                                                          \
  extern const EntropyKernels entropy_kernels;                                             \
  extern const VectorKernels vector_kernels;                                               \
  extern const GramKernels gram_kernels;                                                   \
  extern const ScoreKernels score_kernels;                                                 \
  extern const LevelKernels level_kernels;                                                 \
  extern const ProductKernels product_kernels;                                             \
  extern const FloatKernels float_kernels;                                                 \
  const Kernels table{#isa,           &entropy_kernels, &vector_kernels,  &gram_kernels,   \
                      &score_kernels, &level_kernels,   &product_kernels, &float_kernels}; \
  }

TORCHLINGAM_DECLARE_TABLE(baseline)
#if defined(__x86_64__)
TORCHLINGAM_DECLARE_TABLE(avx2)
TORCHLINGAM_DECLARE_TABLE(avx512)
#endif

namespace {

// The features tested here are the ones that setup.py enables for each table.
std::vector<const Kernels*> supported_tables() {
  std::vector<const Kernels*> tables;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
      tables.push_back(&avx512::table);
    tables.push_back(&avx2::table);
  }
#endif
  tables.push_back(&baseline::table);
  return tables;
}

std::atomic<const Kernels*> active{supported_tables().front()};

}  // namespace

const Kernels& kernels() { return *active.load(std::memory_order_relaxed); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* table : supported_tables()) names.emplace_back(table->name);
  return names;
}

void use_instruction_set(const std::string& name) {
  std::string known;
  for (const Kernels* table : supported_tables()) {
    if (name == table->name) return active.store(table);
    known += std::string(known.empty() ? "" : ", ") + table->name;
  }
  throw std::invalid_argument("instruction set '" + name + "' is not one of: " + known);
}

}  // namespace torchlingam
