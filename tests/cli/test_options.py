"""An option means the same in every command."""

from collections import defaultdict

import click
import pytest

from omicwb.cli import cli, options

SHARED = "threads", "memory", "scratch", "force", "quiet", "lake", "json"
# The same meaning, with more to say.
WIDER = {
    ("annotate", "--plot"),  # which protein, and then the file
    ("annotate", "--output"),  # a file for each format
    ("kmers filter", "--output"),  # a file for each mate
    ("kmers classify", "--keep"),  # several clades
    ("kmers library", "--read-length"),  # each that it is to serve
}
OWN_HELP = {("lake restore", "--force"), ("lake unpublish", "--force")}


def options_under(group, words=()):
    for name, command in group.commands.items():
        path = (*words, name)
        yield from ((" ".join(path), x) for x in command.params if isinstance(x, click.Option))
        if isinstance(command, click.Group):
            yield from options_under(command, path)


USES = defaultdict(dict)
for command, option in options_under(cli):
    for name in option.opts:
        USES[name][command] = option


def long_name(option):
    return max(option.opts, key=len)


def value_of(option):
    """What a user types after it."""
    kind = "text" if isinstance(option.type, click.Choice) else option.type.name
    is_list = "," in (option.metavar or "")
    return option.opts, kind, option.is_flag, option.nargs, option.multiple, is_list, option.envvar


@pytest.mark.parametrize("name", sorted(name for name in USES if len(USES[name]) > 1))
def test_namesakes_take_the_same_kind_of_value(name):
    kinds = defaultdict(list)
    for command, option in USES[name].items():
        if (command, long_name(option)) not in WIDER:
            kinds[str(value_of(option))].append(command)
    assert len(kinds) == 1, dict(kinds)


@pytest.mark.parametrize("name", SHARED)
def test_shared_options_are_declared_once(name):
    [model] = getattr(options, name)(lambda: None).__click_params__
    for command, option in USES[f"--{name}"].items():
        if (command, f"--{name}") not in OWN_HELP:
            assert (option.help, option.default) == (model.help, model.default), command


def test_whatever_writes_a_named_output_can_replace_it():
    writers = {command for name in ("--output", "--plot", "--save") for command in USES[name]}
    assert writers <= USES["--force"].keys()
