// A partly directed graph, and the equivalence class that it stands for.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace torchlingam {

using Variables = std::vector<int64_t>;

class Pattern {
 public:
  // `mask` is [effect, cause], with an undirected edge (a line) set both ways.
  Pattern(const bool* mask, int64_t size);

  int64_t size() const { return adjacent_.size(); }
  bool has(int64_t from, int64_t to) const { return mask_[to * size() + from]; }
  bool arrow(int64_t from, int64_t to) const { return has(from, to) && !has(to, from); }
  bool line(int64_t a, int64_t b) const { return has(a, b) && has(b, a); }
  bool joined(int64_t a, int64_t b) const { return has(a, b) || has(b, a); }

  // All in ascending order. Neighbours are joined by a line.
  const Variables& adjacent(int64_t variable) const { return adjacent_[variable]; }
  Variables parents(int64_t variable) const;
  Variables neighbours(int64_t variable) const;
  // The cells of the mask that are set, which identify the pattern.
  std::vector<int64_t> cells() const;

  // Whether a path that goes against no arrow, and is not the edge itself, avoids `blocked`.
  bool has_detour(int64_t from, int64_t to, const Variables& blocked) const;

  void point(int64_t from, int64_t to);
  void separate(int64_t a, int64_t b);

  // Becomes its equivalence class. It must extend to a DAG with the same colliders.
  void complete();
  // The members of this class that have no forbidden edge, if there are any (Meek, 1995).
  std::optional<Pattern> without(const bool* forbidden) const;

 private:
  std::vector<int64_t> collider_cells() const;
  bool is_forced(int64_t from, int64_t to) const;
  void orient_forced();
  bool is_acyclic() const;

  std::vector<char> mask_;
  std::vector<Variables> adjacent_;
};

}  // namespace torchlingam
