// Chooses the instruction set at run time.
#pragma once

#include <string>
#include <vector>

namespace torchlingam {

// Those that this processor can run, best first.
std::vector<std::string> instruction_sets();

void use_instruction_set(const std::string& name);

}  // namespace torchlingam
