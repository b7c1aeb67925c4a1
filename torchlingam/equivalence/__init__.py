"""Searches that return a Markov equivalence class: PC and GES."""
