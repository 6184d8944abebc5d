"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str, Argument(help="A table, a folder of images, an .npz file, or a benchmark or family by name.")
]
RunName = Annotated[
    str, Argument(help="A folder that fit wrote, or an encoder such as timm:resnet18.a1_in1k.")
]
ModelFolder = Annotated[Path, Argument(help="A folder that adapt wrote, or a run for its prior.")]
Out = Annotated[Path, Option(help="The folder to write. It must not hold anything yet.")]
Task = Annotated[
    list[str] | None, Option(metavar="COL", help="The column that names each row's task; may repeat.")
]
Forecast = Annotated[
    bool | None, Option(help="--order is a shared calendar, and predictions lie after its end.")
]
Pretrained = Annotated[
    str | None,
    Option(metavar="hf:NAME", help="Download a forecaster such as hf:amazon/chronos-2, and blend it in."),
]
Drop = Annotated[list[str] | None, Option(metavar="COL", help="A column to ignore; may repeat.")]
Target = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
Targets = Annotated[
    list[str] | None, Option(metavar="COL", help="The column to predict; may repeat, for numbers.")
]
Weight = Annotated[str | None, Option(metavar="COL", help="How much each row counts.")]
Text = Annotated[list[str] | None, Option(metavar="COL", help="A column of sentences; may repeat.")]
Encoder = Annotated[
    str | None,
    Option(metavar="NAME", help="identity, mlp, conv4, resnet6, resnet12, alexnet, timm:NAME or hf:NAME."),
]
Regularizers = Annotated[
    list[str] | None, Option(metavar="NAME", help="tanh, norm, diverse or l2sp; may repeat.")
]
Ways = Annotated[int | None, Option(help="Classes in an episode.")]
Shots = Annotated[int | None, Option(help="Support examples for each class, or for each task of a table.")]
Queries = Annotated[int | None, Option(help="Examples to predict, counted as the shots are.")]
Steps = Annotated[int | None, Option(help="Train for this many steps.")]
Minutes = Annotated[float | None, Option(help="Train for as many steps as fit into this time.")]
Seed = Annotated[int | None, Option(help="The same seed and step count give the same run.  [default: 0]")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Set = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Any setting in docs/settings.md; may repeat.")
]
Reading = Annotated[
    list[str] | None,
    Option(metavar="data.KEY=VALUE", help="How this file is read, such as data.decimal or data.zone."),
]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint in --out.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
AllowImport = Annotated[
    bool, Option("--allow-import", help="Import the package.module:Class parts that it names.")
]
