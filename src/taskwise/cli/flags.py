"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[
    str, Argument(help="A table, a folder of images, an .npz file, or a name from `taskwise data list`.")
]
RunName = Annotated[
    str, Argument(help="A folder that fit wrote, or an encoder such as timm:resnet18.a1_in1k.")
]
ModelFolder = Annotated[
    Path, Argument(help="A folder that adapt wrote. One that fit wrote predicts without any examples.")
]
Out = Annotated[Path, Option(help="The folder to write. It must not hold anything yet.")]
Task = Annotated[
    list[str] | None,
    Option(metavar="COL", help="The column that names each row's group, such as its shop; may repeat."),
]
Order = Annotated[
    str | None,
    Option(metavar="COL", help="The column of times, if you predict later rows from earlier ones."),
]
Forecast = Annotated[
    bool | None,
    Option(help="Whether you will predict times after the table's end. By default, the times decide."),
]
Problem = Annotated[
    str | None, Option(help="regression or classification. By default, the target's values decide.")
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
Weight = Annotated[str | None, Option(metavar="COL", help="The column that says how much each row counts.")]
Text = Annotated[list[str] | None, Option(metavar="COL", help="A column of sentences; may repeat.")]
Encoder = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="What turns an input into features: mlp, conv4, resnet5, resnet6, resnet12, alexnet, timm:NAME "
        "or hf:NAME.",
    ),
]
Regularizers = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A regularizer of Shu's: tanh, norm, diverse or l2sp; may repeat."),
]
Ways = Annotated[int | None, Option(help="The number of classes in each small task.")]
Shots = Annotated[int | None, Option(help="The labelled examples of each class, or of each task of a table.")]
Queries = Annotated[
    int | None, Option(help="The examples to predict for each class, or for each task of a table.")
]
Steps = Annotated[int | None, Option(help="Train for this many steps.")]
Minutes = Annotated[float | None, Option(help="Train for as many steps as fit into this time.")]
Seed = Annotated[int | None, Option(help="The same seed and step count give the same run.  [default: 0]")]
Device = Annotated[str, Option(help="Where to compute: auto, cpu, cuda or mps.")]
Set = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Any setting from the manual's page of settings; may repeat."),
]
Reading = Annotated[
    list[str] | None,
    Option(metavar="data.KEY=VALUE", help="How this file is read, such as data.decimal or data.zone."),
]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint in --out.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
AllowImport = Annotated[
    bool, Option("--allow-import", help="Let the folder import your own parts, which runs their code.")
]
