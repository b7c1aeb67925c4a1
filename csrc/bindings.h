// How an argument crosses from Python: a pointer as an integer, anything else as itself.
// torchlingam/ops/native.py has checked every address.
#pragma once

#include <cstdint>

namespace torchlingam {

template <class T>
struct Wire {
  using Type = T;
  static T read(T value) { return value; }
};

template <class T>
struct Wire<T*> {
  using Type = uintptr_t;
  static T* read(uintptr_t address) { return reinterpret_cast<T*>(address); }
};

}  // namespace torchlingam
