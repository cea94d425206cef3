"""Developers' rigs: the benchmark, the soak and the GPU check."""
