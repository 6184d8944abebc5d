"""The few-shot benchmarks, in the layouts that they circulate in, with their standard class splits."""

from taskwise.data.benchmarks.catalogue import BENCHMARKS, data_folder, locate, read_benchmark

__all__ = ["BENCHMARKS", "data_folder", "locate", "read_benchmark"]
