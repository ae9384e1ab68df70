"""Compilation, threads, memory limits, progress bars and array primitives."""
