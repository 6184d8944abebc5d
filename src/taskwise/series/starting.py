"""Meta-training the starting policy that comes with the package. `make policy` runs this module."""

import torch
from safetensors.torch import save_file

from taskwise.compute.devices import reuse_freed_memory
from taskwise.series.lessons import teach
from taskwise.series.policy import STARTING_WEIGHTS, Policy
from taskwise.series.simulation import simulated_lessons

SERIES, STEPS, RATE, BATCH = 640_000, 20_000, 3e-3, 256


def main() -> None:
    """Simulate the series, train a policy from random weights, and overwrite the package's."""
    reuse_freed_memory()
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    policy, lessons = Policy(), simulated_lessons(SERIES)
    teach(policy, policy.parameters(), lessons, STEPS, RATE, BATCH)
    save_file(policy.state_dict(), STARTING_WEIGHTS)


if __name__ == "__main__":
    main()
