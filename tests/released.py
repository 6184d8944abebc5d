"""Describes the public interface. `released.json` is this for the first release: never edit it."""

import importlib
import inspect
import json

import typer.main

MODULES = ["", ".encoders", ".episodes", ".learners", ".policies", ".regularizers", ".theory"]


def parameters(function):
    """Each parameter's name, kind and default."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default).partition(" at 0x")[0]]
        for p in signature.parameters.values()
    ]


def members(name, thing):
    """The thing, and those of its public members that taskwise defines."""
    yield name, parameters(thing)
    if inspect.isclass(thing):
        ours = [kind for kind in thing.__mro__ if kind.__module__.startswith("taskwise")]
        for member in sorted({m for kind in ours for m in vars(kind) if not m.startswith(("_", "set_"))}):
            yield f"{name}.{member}", parameters(getattr(thing, member))
    elif inspect.ismodule(thing):
        for member, value in vars(thing).items():
            if not member.startswith("_") and getattr(value, "__module__", None) == thing.__name__:
                yield from members(f"{name}.{member}", value)


def names():
    modules = [importlib.import_module(f"taskwise{suffix}") for suffix in MODULES]
    public = [(f"{m.__name__}.{name}", getattr(m, name)) for m in modules for name in m.__all__]
    return dict(member for name, thing in public for member in members(name, thing))


def commands(command=None, words="taskwise"):
    """Each command's flags, and its arguments in order."""
    command = command or typer.main.get_command(importlib.import_module("taskwise.cli").app)
    flags = [
        flag for p in command.params if p.param_type_name == "option" for flag in p.opts + p.secondary_opts
    ]
    arguments = [p.name for p in command.params if p.param_type_name == "argument"]
    described = {words: {"flags": flags, "arguments": arguments}}
    for word, inner in getattr(command, "commands", {}).items():
        described |= commands(inner, f"{words} {word}")
    return described


def settings():
    """Every key of the schemas, and every option of a named part."""
    from taskwise.config import Config, flatten
    from taskwise.domains.config import DomainConfig
    from taskwise.domains.methods import METHODS
    from taskwise.encoders.catalogue import ENCODERS
    from taskwise.learners import LEARNERS
    from taskwise.policies import POLICIES

    keys = {*flatten(Config().model_dump()), *flatten(DomainConfig().model_dump())}
    for kind, table in {
        "encoder": ENCODERS,
        "learner": LEARNERS,
        "policy": POLICIES,
        "method": METHODS,
    }.items():
        keys |= {f"{kind} {name}: {p[0]}" for name, part in table.items() for p in parameters(part)[1:]}
        keys |= {f"{kind} {name}" for name in table}
    return sorted(keys)


if __name__ == "__main__":
    print(json.dumps({"names": names(), "commands": commands(), "settings": settings()}))
