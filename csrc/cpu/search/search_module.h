#pragma once

#include <pybind11/pybind11.h>

namespace torchlingam {

void bind_search(pybind11::module_& module, void (*check_interrupt)());

}  // namespace torchlingam
