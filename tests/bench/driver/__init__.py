"""The parts of the benchmark driver; run.py is its command line."""
