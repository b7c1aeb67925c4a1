"""Kernel measures of dependence, as plain tensor functions."""
