"""Open NetCDF files and Zarr stores that other tools made."""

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
SIGNATURE_BYTES = 4
SMALL_CELL_BYTES = 8
MOST_GROUPS_SHOWN = 20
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


class _UndecodedStore(xr.backends.H5NetCDFStore):
    """NetCDF 4 with its strings left as bytes, as xarray refuses a file if one is not UTF-8."""

    def open_store_variable(self, name: Any, var: Any) -> Any:
        variable = super().open_store_variable(name, var)  # type: ignore[no-untyped-call]
        if variable.encoding.get("dtype") is str:
            del variable.encoding["dtype"]
            variable.encoding[conventions.STRING] = True
        return variable


def _engine(url: str) -> str:
    if files.is_folder(url):
        return "zarr"
    with files.open_read(url) as file:
        start = file.read(SIGNATURE_BYTES)
    if start not in ENGINES:
        raise ValueError("it is not NetCDF 3 or 4, which `nccopy -k nc4` makes of other kinds")
    return ENGINES[start]


def _zarr_store(url: str) -> Any:
    from zarr.storage import FsspecStore

    if not files.is_remote(url):
        return url
    store = files.store(url, asynchronous=True)
    return FsspecStore(store, read_only=True, path=store._strip_protocol(url))


def _raw(url: str, engine: str, group: PurePosixPath) -> xr.Dataset:
    options: dict[str, Any] = {"decode_cf": False, "cache": False}
    options |= {"group": str(group)} if group != ROOT else {}
    if engine == "zarr":
        try:
            return xr.open_dataset(_zarr_store(url), engine="zarr", consolidated=False, **options)
        except (ValueError, KeyError) as error:
            raise ValueError(f"it is not a Zarr group with named dimensions ({error})") from None
    source = files.open_read(url) if files.is_remote(url) else url
    if engine == "scipy":
        return xr.open_dataset(source, engine=engine, **options)
    store = _UndecodedStore.open(
        source, group=options.pop("group", None), phony_dims="access", decode_vlen_strings=False
    )
    return xr.open_dataset(store, engine="store", **options)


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

        root = zarr.open_group(_zarr_store(url), mode="r", use_consolidated=False)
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
        fits = all(dim not in hidden and raw.sizes.get(dim, size) == size for dim, size in sizes)
        if name in wanted and name not in raw.variables and fits:
            raw[name] = variable
    return raw


def _group(url: str, choices: Choices) -> xr.Dataset:
    """Open the group that is chosen, not yet decoded. No other is left out unless one is chosen."""
    engine, chosen = _engine(url), ROOT / (choices.group or "").strip("/")
    root, groups = _raw(url, engine, ROOT), _groups(url, engine)
    filled = sorted(str(path) for path, group in groups.items() if group.has_variables)
    below = [path for path in filled if chosen in PurePosixPath(path).parents]
    in_root = [model.match(name, map(str, root.variables)) for name in choices.variables]
    is_chosen = choices.group or (in_root and all(in_root))
    if chosen not in groups or (below and not is_chosen):
        listed = ", ".join(filled[:MOST_GROUPS_SHOWN])
        raise InputError(
            f"{files.redact(url)} has variables in the groups {listed}, and an array holds those"
            " of one; name it with --group"
        )
    if below and not choices.variables:
        log.warning(
            "Left out the groups %s of %s.", ", ".join(below[:MOST_GROUPS_SHOWN]), files.redact(url)
        )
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
        return dataset[[model.match(variable, known) for variable in variables]]
    if not known:
        raise InputError(f"{name} has no variables; if they are in a group, name it with --group")
    bound_names = {
        variable.attrs.get(key)
        for variable in dataset.variables.values()
        for key in ("bounds", "climatology")
    }
    if bounds := [variable for variable in known if variable in bound_names]:
        log.warning("Left out the cell bounds %s of %s.", ", ".join(bounds), name)
    return dataset.drop_vars(bounds)


def _is_small(size: int) -> bool:
    """Tell whether so many bytes are read at once, and not lazily."""
    return size <= plans.SMALL * SMALL_CELL_BYTES


def _open(url: str, choices: Choices, count: int) -> xr.Dataset:
    """Open one of `count` files, and read it at once if so many would be small together."""
    name = files.redact(url)
    try:
        with files.explained(f"read {name}", kind=InputError):
            raw = _group(url, choices)
            is_small = _is_small(raw.nbytes * count)
            raw = raw.load() if is_small else raw
            dataset = conventions.decoded(raw, not files.is_folder(url), choices.encoding)
            dataset = dataset.load() if is_small else dataset
    except (ValueError, KeyError, TypeError, IndexError, OverflowError) as error:
        raise InputError(files.redact(f"cannot read {name} as an array: {error}")) from None
    return _chosen(dataset, choices.variables, name)


def _combine(datasets: Sequence[xr.Dataset]) -> Any:
    try:
        combined = xr.combine_by_coords(
            [one.chunk() if _is_small(one.nbytes) else one.chunk("auto") for one in datasets],
            compat="equals",
            data_vars="minimal",
            coords="minimal",
            join="exact",
            combine_attrs="drop_conflicts",
        )
    except ValueError as error:
        raise InputError(f"the {len(datasets)} files do not make one array: {error}") from None
    return combined.load() if _is_small(combined.nbytes) else combined


def open_files(urls: Sequence[str], choices: Choices) -> Array:
    """Open files as one array. Several are put together by their coordinates, such as days."""
    datasets = [_open(url, choices, len(urls)) for url in urls]
    array = from_xarray.from_xarray(datasets[0] if len(datasets) == 1 else _combine(datasets))
    return array.changed(needs=tuple(urls))
