"""Write commands.md and api.md from the help texts and docstrings: `python docs/reference.py`."""

import functools
import inspect
import pkgutil
import re
import textwrap
from collections import Counter
from pathlib import Path

import click

import omicwb
from omicwb.cli import cli

GENERATED = "`python docs/reference.py` writes this page from the {}; edit those."
SHARED_BY = 10
"""An option that so many commands have is described once."""
RESULTS = [
    "lake.stored:LakeTable",
    "lake.layout:Layout",
    "lake.sql:Result",
    "clusters.launch:Cluster",
    "kmers.filtering:Filtered",
]
"""Classes that calls return or take, and that no package exports."""
FORWARDED = {
    "Lake.save": "lake.saving:save",
    "Lake.register": "lake.foreign:register",
    "Lake.load": "lake.loaders.pipeline:load",
    "Lake.fetch": "lake.loaders.starter:fetch",
}
"""Methods that pass their options on, to a module that they import late."""
INTERNAL = {
    "Lake": {"all", "folders", "given", "map", "open", "path", "require", "writer"},
    "LakeTable": {"key", "manifest", "reference"},
    "Layout": {"sizes"},
}
ENGINE_PARTS = {"Linked", "Server"}


def row(*cells):
    return "| " + " | ".join(" ".join(x.split()).replace("|", r"\|") for x in cells) + " |"


def prose(text):
    """Markdown would take a bare <TAB> for a tag, and * for emphasis."""
    return re.sub(r"(`[^`]*`)|([<*])", lambda x: x[1] or "\\" + x[2], text)


def commands(context):
    yield context
    for name, command in sorted(getattr(context.command, "commands", {}).items()):
        yield from commands(click.Context(command, context, name))


def options(context):
    records = (x.get_help_record(context) for x in context.command.params)
    return [record for record in records if record and record[0].startswith("-")]


def table(records):
    rows = [row(f"`{flag}`", prose(text)) for flag, text in records]
    return "\n".join([row("Option", "Meaning"), "|---|---|", *rows])


def paragraphs(text):
    for paragraph in filter(None, inspect.cleandoc(text or "").split("\n\n")):
        if paragraph.startswith("\b"):
            yield f"```console\n{paragraph[2:]}\n```"
        else:
            yield prose(paragraph)


def command_page():
    _, *contexts = commands(click.Context(cli, info_name="omicwb"))
    uses = Counter(record for context in contexts for record in options(context))
    shared = [record for record, number in sorted(uses.items()) if number >= SHARED_BY]
    yield "# Commands"
    yield (
        "Results go to standard output, aligned on a terminal"
        "\nand as TSV in a pipe, and messages to standard error. The exit status is 1 for bad data,"
        "\n2 for bad usage and 130 for an interrupt.\n" + GENERATED.format("help texts")
    )
    yield from paragraphs(cli.epilog)
    yield " · ".join(f"[{name}](#omicwb-{name})" for name in sorted(cli.commands))
    yield from ("## Shared options", table(shared))
    for context in contexts:
        command, path, records = context.command, context.command_path, options(context)
        yield f"{'#' * len(path.split())} {path}"
        if not isinstance(command, click.Group):
            yield f"    {path} {' '.join(command.collect_usage_pieces(context))}"
        yield from paragraphs(command.help)
        if own := [x for x in records if x not in shared]:
            yield table(own)
        if others := [re.findall(r"-[\w-]+", x[0])[-1] for x in records if x in shared]:
            yield f"[Shared](#shared-options): `{'`, `'.join(others)}`."
        yield from paragraphs(command.epilog)


def signature(name, function, skipped=0):
    """Without annotations, which the package ships for editors."""
    given = list(inspect.signature(function).parameters.values())[skipped:]
    text = f"{name}{inspect.Signature([x.replace(annotation=x.empty) for x in given])}"
    return textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


def docstring(thing):
    text, _, arguments = inspect.cleandoc(thing.__doc__ or "").partition("\n\nArgs:\n")
    arguments, _, rest = arguments.partition("\n\n")
    yield prose(text)
    if named := re.findall(r"^    (\S[^:]*): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE):
        rows = [row(f"`{name}`", prose(meaning)) for name, meaning in named]
        yield "\n".join([row("Argument", "Meaning"), "|---|---|", *rows])
    yield prose(rest)


def members(kind):
    """Those that have a docstring."""
    ours = [x for x in reversed(kind.__mro__) if x.__module__.startswith("omicwb")]
    found = {name: member for base in ours for name, member in vars(base).items()}
    for name, member in sorted(found.items()):
        if name.startswith("_") or name in INTERNAL.get(kind.__name__, ()):
            continue
        if getattr(member, "__name__", name) != name:
            continue
        names = [x for x, y in found.items() if y is member and x != name]
        if target := FORWARDED.get(f"{kind.__name__}.{name}"):
            member = pkgutil.resolve_name(f"omicwb.{target}")
        if isinstance(member, property | functools.cached_property):
            call = name
        elif inspect.isfunction(member):
            call = " ".join(signature(name, member, 1).split())
        else:
            continue
        if member.__doc__:
            yield row(" or ".join(f"`{x}`" for x in (call, *names)), prose(member.__doc__))


def entry(name, thing):
    yield f"### {name}"
    if inspect.isfunction(thing) or name.endswith(("Lake", "Stream", "Layout")):
        yield signature(name, thing)
    yield from docstring(thing)
    if inspect.isclass(thing):
        fields = getattr(thing, "__dataclass_fields__", getattr(thing, "_fields", ()))
        hidden = INTERNAL.get(thing.__name__, ())
        if public := [x for x in fields if not x.startswith("_") and x not in hidden]:
            yield f"Fields: `{'`, `'.join(public)}`."
        if rows := list(members(thing)):
            yield "\n".join([row("Member", "Meaning"), "|---|---|", *rows])


def packages(name, module):
    things = {x: getattr(module, x) for x in module.__all__ if x not in ENGINE_PARTS}
    yield name, module, {x: y for x, y in things.items() if not inspect.ismodule(y)}
    for word, thing in things.items():
        if inspect.ismodule(thing):
            yield from packages(f"{name}.{word}", thing)


def api_page():
    found = list(packages("ow", omicwb))
    yield "# Python interface"
    yield "All names follow `import omicwb as ow`.\n" + GENERATED.format("docstrings")
    links = [f"[{name}](#{name.replace('.', '')})" for name, *_ in found]
    yield " · ".join([*links, "[Other classes](#other-classes)"])
    for name, module, things in found:
        yield from (f"## {name}", *docstring(module))
        for word in sorted(things, key=lambda x: (x.endswith("Error"), x[0].isupper(), x)):
            yield from entry(f"{name}.{word}", things[word])
    yield "## Other classes"
    for target in RESULTS:
        name = f"omicwb.{target}"
        yield from entry(name.replace(":", "."), pkgutil.resolve_name(name))


def pages():
    made = {"commands.md": command_page(), "api.md": api_page()}
    return {name: "\n\n".join(filter(None, blocks)) + "\n" for name, blocks in made.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
