"""NetCDF files and Zarr stores that other tools made."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import xarray as xr

from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.polystore.arrays import model, plans
from omicwb.polystore.arrays.convert import from_xarray
from omicwb.polystore.arrays.model import Array
from omicwb.polystore.arrays.storage import conventions

log = logging.getLogger("omicwb")

ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"\x89HDF": "h5netcdf"}


ROOT = PurePosixPath("/")


class Choices(NamedTuple):
    """What a user says of the files: which part of them to read, and how their text is encoded."""

    variables: Sequence[str] = ()
    group: str | None = None
    encoding: str | None = None


class _Group(NamedTuple):
    has_variables: bool
    dimensions: frozenset[str] = frozenset()
    """Those that it defines itself, which hide its parents' of the same name."""


def _engine(url: str) -> str:
    if files.is_folder(url):
        return "zarr"
    with files.open_read(url) as file:
        start = file.read(4)
    if start not in ENGINES:
        raise ValueError("it is not NetCDF 3 or 4, which `nccopy -k nc4` makes of other kinds")
    return ENGINES[start]


def _storage(url: str) -> dict[str, Any] | None:
    return files.store_options(url) if files.is_remote(url) else None


def _raw(url: str, engine: str, group: PurePosixPath) -> xr.Dataset:
    options: dict[str, Any] = {"decode_cf": False, "cache": False}
    options |= {"group": str(group)} if group != ROOT else {}
    if engine == "zarr":
        options["storage_options"] = _storage(url)
        try:
            return xr.open_dataset(url, engine="zarr", consolidated=False, **options)
        except (ValueError, KeyError) as error:
            raise ValueError(f"it is not a Zarr group with named dimensions ({error})") from None
    source = files.open_read(url) if files.is_remote(url) else url
    return xr.open_dataset(source, engine=engine, **options)


def _netcdf_groups(group: Any) -> Iterator[tuple[PurePosixPath, _Group]]:
    yield PurePosixPath(group.name), _Group(bool(group.variables), frozenset(group.dimensions))
    for child in group.groups.values():
        yield from _netcdf_groups(child)


def _zarr_groups(group: Any) -> Iterator[tuple[PurePosixPath, _Group]]:
    yield PurePosixPath(group.name), _Group(any(group.array_keys()))
    for child in group.group_values():
        yield from _zarr_groups(child)


def _groups(url: str, engine: str) -> dict[PurePosixPath, _Group]:
    if engine == "zarr":
        import zarr

        root = zarr.open_group(url, mode="r", use_consolidated=False, storage_options=_storage(url))
        return dict(_zarr_groups(root))
    if engine == "h5netcdf":
        import h5netcdf  # type: ignore[import-untyped]

        with files.open_read(url) as file, h5netcdf.File(file, "r", phony_dims="sort") as root:
            return dict(_netcdf_groups(root))
    return {ROOT: _Group(True)}


def _with_coordinates(raw: xr.Dataset, parent: xr.Dataset, hidden: set[str]) -> xr.Dataset:
    """Add the coordinates that a group's variables use, and that its `parent` holds."""
    wanted = {*raw.dims} - hidden
    for variable in raw.variables.values():
        if paths := str(variable.attrs.get("coordinates", "")).split():
            names = [path.rpartition("/")[2] for path in paths]
            variable.attrs["coordinates"] = " ".join(names)
            wanted.update(names)
    for name, variable in parent.variables.items():
        sizes = variable.sizes.items()
        fits = all(x not in hidden and raw.sizes.get(x, y) == y for x, y in sizes)
        if name in wanted and name not in raw.variables and fits:
            raw[name] = variable
    return raw


def _group(url: str, choices: Choices) -> xr.Dataset:
    """Open the group that is chosen, not yet decoded. No other is left out unless one is chosen."""
    engine, chosen = _engine(url), ROOT / (choices.group or "").strip("/")
    root, groups = _raw(url, engine, ROOT), _groups(url, engine)
    filled = sorted(str(path) for path, group in groups.items() if group.has_variables)
    below = [path for path in filled if chosen in PurePosixPath(path).parents]
    in_root = [model.match(x, list(map(str, root.variables))) for x in choices.variables]
    is_said = choices.group or (in_root and all(in_root))
    if chosen not in groups or (below and not is_said):
        raise InputError(
            f"{files.redact(url)} has variables in the groups {', '.join(filled[:20])}, and an"
            " array holds those of one; name it with --group"
        )
    if below and not choices.variables:
        log.warning("Left out the groups %s of %s.", ", ".join(below[:20]), files.redact(url))
    raw = root if chosen == ROOT else _raw(url, engine, chosen)
    hidden = {*groups[chosen].dimensions}
    for path in chosen.parents:
        raw = _with_coordinates(raw, root if path == ROOT else _raw(url, engine, path), hidden)
        hidden |= groups[path].dimensions
    return raw


def _chosen(dataset: xr.Dataset, variables: Sequence[str], name: str) -> xr.Dataset:
    known = list(map(str, dataset.data_vars))
    for variable in variables:
        if not model.match(variable, known):
            raise UsageError(f"{name} has no variable {variable}; it has {', '.join(known)}")
    if variables:
        return dataset[[model.match(x, known) for x in variables]]
    if not known:
        raise InputError(f"{name} has no variables; if they are in a group, name it with --group")
    named = {x.attrs.get(y) for x in dataset.variables.values() for y in ("bounds", "climatology")}
    if bounds := [x for x in known if x in named]:
        log.warning("Left out the cell bounds %s of %s.", ", ".join(bounds), name)
    return dataset.drop_vars(bounds)


def _open(url: str, choices: Choices, count: int) -> xr.Dataset:
    """It is read at once only if `count` such files are small together."""
    name = files.redact(url)
    try:
        with files.explained(f"read {name}", kind=InputError):
            raw = _group(url, choices)
            is_small = raw.nbytes * count <= plans.SMALL * 8
            raw = raw.load() if is_small else raw
            dataset = conventions.decoded(raw, not files.is_folder(url), choices.encoding)
            dataset = dataset.load() if is_small else dataset
    except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
        raise InputError(files.redact(f"cannot read {name} as an array: {error}")) from None
    return _chosen(dataset, choices.variables, name)


def open_files(urls: Sequence[str], choices: Choices) -> Array:
    """Several files are put together by their coordinates, as with one for each day."""
    found = [_open(x, choices, len(urls)) for x in urls]
    if len(found) > 1:
        try:
            combined = xr.combine_by_coords(
                [x.chunk("auto") if x.nbytes > plans.SMALL * 8 else x.chunk() for x in found],
                compat="equals",
                data_vars="minimal",
                coords="minimal",
                join="exact",
                combine_attrs="drop_conflicts",
            )
        except ValueError as error:
            raise InputError(f"the {len(urls)} files do not make one array: {error}") from None
        found = [combined.load() if combined.nbytes <= plans.SMALL * 8 else combined]  # type: ignore[list-item]
    array = from_xarray.from_xarray(found[0])
    array.needs = tuple(urls)
    return array
