"""Run the `omicwb` command. Commands parse their options and call the Python interface."""

import contextlib
import gc
import importlib
import json
import logging
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import click

import omicwb
from omicwb.errors import OmicwbError, UsageError

GC_THRESHOLD = 100_000  # imports make many objects, and none of them is garbage

# The modules of each command. One lists it in COMMANDS, and the others add to its group.
MODULES = {
    "annotate": ["annotate"],
    "array": ["polystore.arrays"],
    "cluster": ["clusters"],
    "kmers": [
        "kmers.tables",
        "kmers.assemblies",
        "kmers.operations",
        "kmers.samples",
        "kmers.screening",
        "kmers.spectra",
        "kmers.smudges",
        "kmers.taxa",
        "kmers.variants",
    ],
    "lake": ["lake", "load", "publish", "annotate"],
    "overlap": ["intervals"],
    "postgres": ["polystore.postgres"],
    "query": ["polystore.query"],
    "stream": ["polystore.streams"],
    "text": ["polystore.text"],
    **{name: ["biology"] for name in ("enrich", "map", "network", "snp", "tissue")},
    **{name: ["networks"] for name in ("modules", "propagate")},
}


def _load(names: Iterable[str]) -> dict[str, click.Command]:
    """Import the modules of these commands, and give the commands that they define."""
    commands: dict[str, click.Command] = {}
    for name in names:
        for home in MODULES[name]:
            module = importlib.import_module(f"{__name__}.{home}")
            commands |= {command.name: command for command in getattr(module, "COMMANDS", ())}
    return commands


class _Root(click.Group):
    """The top group, which imports only the command that is run."""

    commands = property(lambda _: _load(MODULES), lambda *_: None)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load([name])[name] if name in MODULES else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Point out a missing group, since `omicwb count` is a likely first try."""
        typed = args[0]
        known = {} if typed in MODULES else self.commands
        groups = [name for name, group in known.items() if typed in getattr(group, "commands", ())]
        if groups:
            meant = " or ".join(f"'omicwb {group} {typed}'" for group in sorted(groups))
            ctx.fail(f"No such command {typed!r}. Did you mean {meant}?")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Root,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
To begin:
  omicwb kmers count reads.fastq.gz -k 31 -o reads.kmers
  omicwb kmers stats reads.kmers

Every command takes --help. The manual is in the source's docs folder.""",
)
@click.version_option(omicwb.__version__, message="omicwb %(version)s")
def cli() -> None:
    """Count k-mers, annotate proteins, and query a lake of omics data."""


def _refuse(message: str, args: Sequence[str]) -> None:
    """Print why a command failed, and under --json also where a script reads the result."""
    click.echo(f"omicwb: {message}", err=True)
    if "--json" in args:
        with contextlib.suppress(OSError):  # stdout may be what failed
            click.echo(json.dumps({"error": message}))


def main(args: Sequence[str] | None = None) -> int:
    """Run a command. Returns 1 for bad data, 2 for bad usage and 130 for an interrupt."""
    args = tuple(sys.argv[1:] if args is None else args)
    try:
        with cli.make_context("omicwb", list(args), obj=args) as context:
            cli.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        return 0
    except OSError as error:
        _refuse(f"{error.filename or 'stdout'}: {error.strerror or error}", args)
        return 1
    except OmicwbError as error:
        _refuse(str(error), args)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        _refuse("out of memory; set --memory to what the job has", args)
        return 1
    except KeyboardInterrupt as interrupt:
        with contextlib.suppress(OSError):  # the terminal may be what was lost
            sys.stderr.writelines(f"omicwb: {cause}\n" for cause in interrupt.args)
        return 130
    return 0


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(
        f"stopped by {signal.Signals(number).name}; if this job ran out of time, raise its"
        " walltime, which for --submit is `driver_walltime`"
    )


def run() -> NoReturn:
    """Run the program, and end the process with the command's status."""
    # Under PYTHONUNBUFFERED, `print` drops whatever part of a write a pipe does not take.
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    logging.basicConfig(format="omicwb: %(message)s")
    # A scheduler's SIGTERM and a lost terminal clear up as Ctrl-C does, unless under nohup.
    for ending in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, _interrupt)
    # No command multiplies matrices, and OpenBLAS's idle threads spin on the cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD)
    status = main()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    # All files are closed by now. Tearing down the libraries would add a tenth to a small run.
    os._exit(status)
