"""Moved to `id_lists`."""

from omicwb.lake.readers.id_lists import Known as Known
