"""Keep a library of profiles in binary form, since its text takes seconds to parse."""

import functools
import json
from pathlib import Path

import numpy as np

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.prosite import profiles
from omicwb.annotate.prosite.entries import read_entries
from omicwb.annotate.prosite.profiles import WIDTH, Profile, Scores

_FORMAT = 2


def _build(source: DataFile, folder: Path) -> None:
    """Write the scores of all profiles to one file, and list each profile with its place there."""
    listed = []
    with (folder / "scores").open("wb") as file:
        for entry in read_entries(source, "MATRIX"):
            try:
                profile, scores = profiles.parse(entry)
            except ValueError as error:
                raise source.damaged(f"the profile {entry.accession}: {error}") from None
            listed.append((profile, file.tell()))
            file.write(scores.data)
    (folder / "profiles").write_text(json.dumps(listed))


class ProfileIndex:
    """The profiles of a library, by accession. Their scores stay on disk until they are needed."""

    def __init__(self, source: DataFile) -> None:
        name = f"{source.sha256[:32]}-profiles-{_FORMAT}"
        self._folder = cache.derived(name, functools.partial(_build, source))
        self.profiles: dict[str, Profile] = {}
        self._places: dict[str, int] = {}
        for fields, place in json.loads((self._folder / "profiles").read_text()):
            profile = Profile(*fields)
            self.profiles[profile.accession] = profile
            self._places[profile.accession] = place

    def scores(self, profile: Profile) -> Scores:
        """Read the scores of one profile."""
        count, place = (profile.length + 1) * WIDTH, self._places[profile.accession]
        scores = np.fromfile(self._folder / "scores", np.int16, count, offset=place)
        return scores.reshape(-1, WIDTH)
