import datetime
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

import omicwb as ow
from omicwb.lake.store import versions
from omicwb.lake.store.names import version_word


def is_newer(new, old):
    return versions.is_newer(version_word(new), version_word(old))


@pytest.mark.parametrize(
    "series",
    [
        "1.0-alpha 1.0-beta 1.0-beta.2 1.0 1.0.1 2.0a1 2.0rc1 2 2.0.post1 v9.1 10.0",
        "Dec2023 Apr2024 2024-May September-2024 20241001 2nd-Oct-2024 Oct-13-2024 2025",
        "31.12.2023 15.01.2024 01.02.2024",
        "12/31/2023 01/15/2024 02/01/2025",
        "11-2023 2024_01 03.2024",
        "31122023 15012024",
        "Q4-2023 Q1-2024 2024Q2",
        "release-99 110 r111",
        "GRCh37.p13 GRCh38 GRCh38.p2 GRCh38.p14",
        "2021a 2021b 2022a",
        "4.4.199 4.4.200 5.0.1",
        "2020-10-04 2020-10-04-2 2020-10-05",
    ],
)
def test_a_series_is_in_order(series):
    for old, new in itertools.combinations(series.split(), 2):
        assert (is_newer(new, old), is_newer(old, new)) == (True, False), (old, new)


@pytest.mark.parametrize(
    "pair",
    [
        "01-02-2024 02-01-2024",
        "Dec23 Apr24",
        "hg19 GRCh38",
        "12.0 2020-10-04",
        "1.0 1.0a",
        "old new",
    ],
)
def test_a_doubtful_order_is_asked_for(tmp_path, pair):
    lake = ow.Lake(tmp_path)
    tables = [lake.save({"v": [x]}, "master.t", version=x) for x in pair.split()]
    with pytest.raises(ow.UsageError, match="cannot tell which is newer"):
        lake.sql("FROM master.t")
    assert [lake.table(x.id).version for x in tables] == pair.split()
    assert lake.find(role="interactions") == []


RELEASES = st.from_regex(r"\A[0-9](\.[0-9]){1,2}((a|b|rc|\.post|\.dev)[1-9])?\Z")


@given(RELEASES, RELEASES)
def test_releases_are_ordered_as_python_packages_are(new, old):
    assert is_newer(new, old) == (Version(new) >= Version(old))


DAYS = st.dates(datetime.date(2000, 1, 1), datetime.date(2040, 1, 1))
CLEAR = ["%Y-%m-%d", "%Y%m%d", "%d%b%Y", "%B %d, %Y", "%Y.%b.%d"]


@given(DAYS, DAYS, st.sampled_from([*CLEAR, "%d.%m.%Y", "%m/%d/%Y", "%d-%m-%y", "%y%m%d"]))
def test_an_earlier_date_is_never_the_newer(one, other, spelling):
    old, new = (day.strftime(spelling) for day in sorted([one, other]))
    assert one == other or not is_newer(old, new)
    assert spelling not in CLEAR or is_newer(new, old)
