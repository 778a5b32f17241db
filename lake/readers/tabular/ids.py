"""Moved to `id_lists`."""

from omicwb.lake.readers.id_lists import read_ids as read_ids
from omicwb.lake.readers.id_lists import split as split
