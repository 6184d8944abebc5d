"""Does one reading of what Shu leaves open give the whole pattern of Figure 3?

Each reading is trained as the figure's first column was: 100 tasks of 5 shots and 5 queries, for 100 epochs.
The seeds, and so the tasks, are not those of the reported study. For each solver and each curve, the variant
nearest to the paper's figure is kept, and a solver's miss is the largest distance that is left.
"""

from itertools import product

import pandas as pd
from timing import CPU

from taskwise.config import Settings
from taskwise.defaults.recipes import recipe_settings
from taskwise.fitting.preparing import Prepared
from taskwise.studies.frozen_tasks import FrozenOptions, Spec, frozen_config, frozen_pieces
from taskwise.training.workspace import Workspace

PAPER = pd.Series({"ReLU": 3.95, "Norm": 3.3, "Diverse": 3.55, "Tanh": 0.85, "Tanh+Norm": 0.8})
SEEDS, STEPS, OPTIONS = (100, 101), (5, 10), FrozenOptions(seeds=2, checks=1)
HEADS = {
    "linear, random": {},
    "linear, zero": {"learner.start": "zero"},
    "hidden layer": {"learner.head": "mlp", "learner.bias": True},
}
# Besides the paper's weights: a norm that is averaged, a loss that is summed, and PᵀP not divided by T.
NORMS = [{"regularizers.norm.weight": weight} for weight in (1.0, 1 / 40, 1 / 5)]
DIVERSES = [{"regularizers.diverse.weight": weight} for weight in (10.0, 800.0)]
TANHS = [{"regularizers.tanh.where": where} for where in ("last", "all")]
VARIANTS: dict[str, list[Settings]] = {
    "ReLU": [{}],
    "Norm": NORMS,
    "Diverse": DIVERSES,
    "Tanh": TANHS,
    "Tanh+Norm": [tanh | norm for tanh, norm in product(TANHS, NORMS)],
}


def errors(head: str, steps: int) -> pd.Series:
    """The mean test MSE of each variant of each curve. Diverse is defined for linear heads only."""
    solver, specs = HEADS[head] | {"learner.steps": steps}, []
    for method, variants in VARIANTS.items():
        if method == "Diverse" and "learner.head" in solver:
            continue
        for variant, seed in product(variants, SEEDS):
            layers = recipe_settings("shu-bilevel"), solver, variant, {"seed": seed}
            labels = {"method": method, "variant": " ".join(map(str, variant.values()))}
            specs.append(Spec(labels, frozen_config(OPTIONS, 100, 100, *layers)))
    pieces = frozen_pieces(specs, Prepared.of_family("sine"), OPTIONS, CPU)
    rows = pd.DataFrame([row for piece in pieces for row in piece.run(Workspace())["results"]])
    return rows.groupby(["method", "variant"], sort=False)["test_error"].mean()


if __name__ == "__main__":
    for head, steps in product(HEADS, STEPS):
        measured = errors(head, steps)
        distances = measured.sub(PAPER, level="method").abs().groupby("method")
        print(f"\n{steps} steps, {head}: a miss of {distances.min().max():.2f}")
        print(measured.round(2).to_string(), flush=True)
