"""Records on the driver's disk, in numbered piles, so that its memory does not follow the input."""

import os
import pickle
import tempfile
import weakref
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from zlib_ng.zlib_ng import crc32

from omicwb.lake.fs import files
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.receipts import SCRATCH_REMEDY

T = TypeVar("T")

_IN_MEMORY = 4 << 20


class Piles(Generic[T]):
    """The file has no name, so no one else can reach it, and it goes when the process does."""

    def __init__(self, folder: files.PathLike | None) -> None:
        self._folder = files.on_disk(folder) or tempfile.gettempdir()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=self._folder)  # noqa: SIM115
        self._places: dict[int, array[int]] = defaultdict(lambda: array("q"))
        self._newest: tuple[int, list[T]] | None = None
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return max([*self._places, self._newest[0] if self._newest else -1]) + 1

    def put(self, pile: int, items: list[T]) -> None:
        """The newest list is kept as it is, so a small input is never pickled."""
        if self._newest:
            self._write(*self._newest)
        self._newest = pile, items

    def _write(self, pile: int, items: list[T]) -> None:
        with files.explained(f"write in {self._folder}", SCRATCH_REMEDY):
            os.makedirs(self._folder, exist_ok=True)
            data = pickle.dumps(items, pickle.HIGHEST_PROTOCOL)
            self._places[pile].extend((self._file.seek(0, os.SEEK_END), len(data), crc32(data)))
            self._file.write(data)
            self._file.flush()

    def deal(self, items: Iterable[tuple[int, T]]) -> None:
        """Put each item on its own pile."""
        piles = defaultdict(list)
        for pile, item in items:
            piles[pile].append(item)
        for pile, some in piles.items():
            self.put(pile, some)

    def get(self, pile: int) -> Iterator[T]:
        places = iter(self._places.get(pile, ()))
        for place, size, checksum in zip(places, places, places, strict=True):
            self._file.seek(place)
            checksummed.check(
                f"in {self._folder}", crc32(data := self._file.read(size)) == checksum
            )
            yield from pickle.loads(data)
        if self._newest and self._newest[0] == pile:
            yield from self._newest[1]

    def __iter__(self) -> Iterator[T]:
        return (item for pile in range(len(self)) for item in self.get(pile))
