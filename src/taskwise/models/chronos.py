"""A pretrained Chronos model as a method."""

from typing import final

import torch
from torch import Tensor

from taskwise.likelihoods.number import Numeric
from taskwise.likelihoods.prediction import KNOTS
from taskwise.models.forecaster import Forecaster
from taskwise.pretrained.chronos import forecast_quantiles
from taskwise.series.history import History, Seasons


@final
class Chronos(Forecaster):
    """Asks the pretrained model once for each series, and keeps its answers for the next `steps`.

    So a stored model predicts without the pretrained one, which only adapting needs. Past those steps the
    last season of answers is repeated, and widens as a random walk does.

    Args:
        name: The model's name on its hub or its folder, as `hf:NAME`.
        seasons: As for `Forecaster`, as is `likelihood`.
    """

    steps: Tensor

    def __init__(self, name: str, seasons: Seasons, likelihood: Numeric) -> None:
        super().__init__(seasons, likelihood)
        self.name = name
        self.register_buffer("steps", torch.tensor(1))

    def read(self, history: History) -> dict[str, Tensor]:
        table, known = history.values.new_zeros(len(history), int(self.steps), len(KNOTS)), history.counts > 0
        values = (history.values * history.size[:, None]).masked_fill(~history.seen, torch.nan)
        starts, span = values.shape[1] - history.spans.clamp_min(1), history.spans
        if series := [values[n, starts[n] :].cpu() for n in known.nonzero()[:, 0].tolist()]:
            table[known] = forecast_quantiles(self.name, series, table.shape[1], KNOTS, self.device).to(table)
        latest = (history.seen * torch.arange(values.shape[1], device=values.device)).cummax(1).values
        before = torch.nn.functional.pad(latest[:, :-1], (1, 0)).maximum(starts[:, None])
        return {"table": table, "before": values.gather(1, before).nan_to_num().flip(1), "span": span}

    def quantiles(self, tensors: dict[str, Tensor], ahead: Tensor) -> Tensor:
        """A past step is centred on the value before it, with the spread of the next step."""
        steps = tensors["table"].shape[1]
        cycle = self.seasons.short if self.seasons.short <= steps else 1
        places = (ahead - 1).clamp_min(0).where(ahead <= steps, steps - 1 - (steps - ahead) % cycle)
        quantiles = tensors["table"].gather(1, places[..., None].expand(-1, -1, len(KNOTS)))
        median = quantiles[..., len(KNOTS) // 2, None]
        before = tensors["before"].gather(1, (-ahead).minimum(tensors["span"][:, None] - 1).clamp_min(0))
        centre = median.where(ahead[..., None] > 0, before[..., None])
        return centre + (quantiles - median) * (ahead / steps).clamp_min(1).sqrt()[..., None]
