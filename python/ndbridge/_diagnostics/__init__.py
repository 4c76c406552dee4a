"""Seeing what a process does: statistics, leaks, logs and profiles."""
