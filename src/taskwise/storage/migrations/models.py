"""How earlier formats described a model's target, its use and its weights."""

import re
from typing import Any

from torch import Tensor

_NOUNS = {"positive": "a positive amount", "count": "a count"}


def upgrade(model: dict[str, Any], version: int, is_synthetic: bool) -> None:
    """Rewrite one model's manifest, which has that format `version` and may be of a synthetic family."""
    if version < 2:
        model["partial_weights"] = True
        if model["calibration"]:
            model["calibration"]["contrast"] = 0.0  # its limits are of the plain distance to a class
    if version < 3:
        encoder = model["config"]["encoder"]
        if encoder["name"].startswith("hf:") and model["preprocessing"]["inputs"]["kind"] == "images":
            encoder.setdefault("pooling", "first")  # as in format 1, and in what format 2 made of its runs
        model["scenario"] = _scenario(model, is_synthetic)
        model["preprocessing"]["targets"] = _likelihood(model["preprocessing"]["targets"], model["outputs"])
        if model["calibration"] and "classes" not in model["preprocessing"]["targets"]:
            for scale in model["calibration"]["scales"]:  # it had percentiles of the absolute error
                sizes = scale.pop("errors")[1:]
                scale["quantiles"] = {"scores": [-size for size in reversed(sizes)] + [0.0, *sizes]}


def upgrade_tensors(manifest: dict[str, Any], tensors: dict[str, Tensor], version: int) -> None:
    """Format 2 stored a blend by part and then by member, and a support's times in steps since the origin."""
    if version > 2:
        return
    models = {"meta": manifest} | {f"fold{n}": fold for n, fold in enumerate(manifest.get("folds", []))}
    for key in list(tensors):
        match = re.fullmatch(r"(\w+)\.(?:(encoder)|(policy)\.members)\.([^.]+)\.(.+)", key)
        if match and match[1] in models and models[match[1]]["config"].get("blend"):
            tensors[f"{match[1]}.members.{match[4]}.{match[2] or match[3]}.{match[5]}"] = tensors.pop(key)
    steps, scenario = tensors.pop("support.times", None), manifest["scenario"]
    if steps is not None and scenario["kind"] == "forecast":
        tensors["support.times"] = scenario["origin"] + scenario["step"] * steps.double()


def _scenario(model: dict[str, Any], is_synthetic: bool) -> dict[str, Any]:
    data = model["config"]["data"]
    if window := model["preprocessing"].pop("window", None):
        return {"kind": "forecast", "order": data["order"], **window}
    tests = {
        "search": data.get("goal"),
        "classes": model["outputs"] is None,
        "synthetic": is_synthetic,
        "own clock": data.get("order") and model["preprocessing"]["inputs"]["kind"] == "table",
    }
    return {"kind": next((kind for kind, holds in tests.items() if holds), "random rows")}


def _likelihood(targets: dict[str, Any], outputs: int | None) -> dict[str, Any]:
    if targets["classes"] is not None:
        return {"kind": "new classes" if outputs is None else "shared classes", "classes": targets["classes"]}
    encoding = {"mean": targets["mean"], "scale": targets["scale"]}
    if targets.get("kind") in _NOUNS:
        return {"kind": "amount", "noun": _NOUNS[targets["kind"]], **encoding}
    return {"kind": "ranks" if targets.get("goal") else "number", **encoding}
