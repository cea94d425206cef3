"""The command line, the Python API, evaluation, benchmarks and reports."""
