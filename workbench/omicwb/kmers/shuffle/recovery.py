"""Find which tasks must run again once a spill file is lost."""

from collections import Counter
from collections.abc import Iterable

from omicwb.clusters.patience import TRIES
from omicwb.kmers.shuffle.spillfile import LostSpillError
from omicwb.lake.fs import files
from omicwb.lake.scratch.receipts import SUFFIX, Receipt

MOST_LOSSES = 30  # more in one run mean a disk that is not worth waiting for


class Losses:
    """Dask cannot see a lost file. So its maker's receipt is voided, and all stages run again."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._by_maker: Counter[Receipt] = Counter()
        self.needed: dict[Receipt | None, list[str]] = {}
        """The files that the current stage reads, under the receipt that ends the need, if any."""
        self.streams: set[Receipt] = set()
        """Of the tasks that split a stream. Their threads make other files each time."""

    def __bool__(self) -> bool:
        return bool(self._by_maker)

    def forget(self, error: LostSpillError) -> None:
        """Void what made the file, and any other that has gone. Raise if that cannot help."""
        maker = Receipt.behind(error.url)
        self._by_maker[maker] += 1
        if self._by_maker[maker] >= TRIES or self._by_maker.total() > MOST_LOSSES:
            raise error
        with files.explained(f"use the scratch folder {self._scratch}"):
            files.make_folder(self._scratch, private=True)
            files.remove(error.url)
            present = {f"{self._scratch}/{name}" for name in files.names_in(self._scratch)}
        for receipt, urls in self.needed.items():
            if receipt is None or receipt.url not in present:
                self._void_makers(urls, present)
        self._void_makers([error.url], present)
        if any(receipt.url not in present for receipt in self.streams):
            # New files will fall into new groups, for which the inputs of every merge are needed.
            merges = [url for url in present if url.startswith(f"{self._scratch}/merge_")]
            makers = [url.removesuffix(SUFFIX) for url in merges if url.endswith(SUFFIX)]
            self._void_makers(makers, present)

    def _void_makers(self, urls: Iterable[str], present: set[str]) -> None:
        for receipt in {Receipt.behind(url) for url in urls if url not in present}:
            if receipt.url in present:
                present.remove(receipt.url)
                content = receipt.read()
                receipt.void()
                if isinstance(content, dict):  # a merge, which removed its inputs
                    inputs = (f"{self._scratch}/{name}" for name in content["inputs"])
                    self._void_makers(inputs, present)
