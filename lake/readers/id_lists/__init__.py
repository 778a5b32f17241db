"""Read lists of ids, as people type, paste or export them."""

from omicwb.lake.readers.id_lists.reader import read_ids, split
from omicwb.lake.readers.id_lists.titles import Known

__all__ = ["Known", "read_ids", "split"]
