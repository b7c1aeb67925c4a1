#include "pattern.h"

#include <algorithm>

namespace torchlingam {

Pattern::Pattern(const bool* mask, int64_t size)
    : mask_(mask, mask + size * size), adjacent_(size) {
  for (int64_t a = 0; a < size; ++a)
    for (int64_t b = 0; b < size; ++b)
      if (joined(a, b)) adjacent_[a].push_back(b);
}

Variables Pattern::parents(int64_t variable) const {
  Variables found;
  for (int64_t other : adjacent_[variable])
    if (arrow(other, variable)) found.push_back(other);
  return found;
}

Variables Pattern::neighbours(int64_t variable) const {
  Variables found;
  for (int64_t other : adjacent_[variable])
    if (line(other, variable)) found.push_back(other);
  return found;
}

std::vector<int64_t> Pattern::cells() const {
  std::vector<int64_t> found;
  for (int64_t to = 0; to < size(); ++to)
    for (int64_t from : adjacent_[to])
      if (has(from, to)) found.push_back(to * size() + from);
  return found;
}

bool Pattern::has_detour(int64_t from, int64_t to, const Variables& blocked) const {
  std::vector<char> closed(size(), false);
  for (int64_t variable : blocked) closed[variable] = true;
  closed[from] = true;
  Variables reached{from};
  for (size_t k = 0; k < reached.size(); ++k) {
    for (int64_t next : adjacent_[reached[k]]) {
      if (closed[next] || !has(reached[k], next) || (k == 0 && next == to)) continue;
      if (next == to) return true;
      closed[next] = true;
      reached.push_back(next);
    }
  }
  return false;
}

void Pattern::point(int64_t from, int64_t to) {
  const auto insert = [](Variables& list, int64_t variable) {
    list.insert(std::lower_bound(list.begin(), list.end(), variable), variable);
  };
  if (!joined(from, to)) insert(adjacent_[from], to), insert(adjacent_[to], from);
  mask_[to * size() + from] = true;
  mask_[from * size() + to] = false;
}

void Pattern::separate(int64_t a, int64_t b) {
  mask_[a * size() + b] = mask_[b * size() + a] = false;
  adjacent_[a].erase(std::find(adjacent_[a].begin(), adjacent_[a].end(), b));
  adjacent_[b].erase(std::find(adjacent_[b].begin(), adjacent_[b].end(), a));
}

void Pattern::complete() {
  const std::vector<int64_t> colliders = collider_cells();
  for (int64_t to = 0; to < size(); ++to)
    for (int64_t from : adjacent_[to]) mask_[to * size() + from] = true;
  for (int64_t cell : colliders) point(cell % size(), cell / size());
  orient_forced();
}

std::optional<Pattern> Pattern::without(const bool* forbidden) const {
  Pattern narrowed = *this;
  for (int64_t cell : cells()) {
    if (!forbidden[cell]) continue;
    narrowed.mask_[cell] = false;
    if (!narrowed.joined(cell % size(), cell / size())) return std::nullopt;
  }
  narrowed.orient_forced();
  if (narrowed.collider_cells() != collider_cells() || !narrowed.is_acyclic()) return std::nullopt;
  return narrowed;
}

// The arrows whose tail is not joined to some other parent of their head.
std::vector<int64_t> Pattern::collider_cells() const {
  std::vector<int64_t> found;
  for (int64_t to = 0; to < size(); ++to) {
    for (int64_t from : adjacent_[to]) {
      const auto collides = [&](int64_t other) {
        return other != from && arrow(other, to) && !joined(other, from);
      };
      if (arrow(from, to) && std::any_of(adjacent_[to].begin(), adjacent_[to].end(), collides))
        found.push_back(to * size() + from);
    }
  }
  return found;
}

// Meek's four rules, for the line between `from` and `to`.
bool Pattern::is_forced(int64_t from, int64_t to) const {
  for (int64_t c : adjacent_[from]) {
    if (arrow(c, from) && !joined(c, to)) return true;
    if (!arrow(c, to)) continue;
    if (arrow(from, c)) return true;
    for (int64_t d : adjacent_[from]) {
      if (d == c || d == to || !line(from, d)) continue;
      if (line(from, c) && arrow(d, to) && !joined(c, d)) return true;
      if (arrow(d, c) && !joined(d, to)) return true;
    }
  }
  return false;
}

void Pattern::orient_forced() {
  for (bool changed = true; changed;) {
    changed = false;
    for (int64_t from = 0; from < size(); ++from)
      for (int64_t to : adjacent_[from])
        if (line(from, to) && is_forced(from, to)) point(from, to), changed = true;
  }
}

bool Pattern::is_acyclic() const {
  std::vector<int64_t> waiting(size());
  Variables placed;
  for (int64_t variable = 0; variable < size(); ++variable)
    if ((waiting[variable] = parents(variable).size()) == 0) placed.push_back(variable);
  for (size_t k = 0; k < placed.size(); ++k)
    for (int64_t child : adjacent_[placed[k]])
      if (arrow(placed[k], child) && --waiting[child] == 0) placed.push_back(child);
  return placed.size() == adjacent_.size();
}

}  // namespace torchlingam
