"""Which columns of a part get a dictionary."""

import numpy as np
import pyarrow.parquet as pq

import omicwb as ow

ROWS = 1 << 17


def test_a_dictionary_is_for_values_that_repeat_within_a_group(tmp_path):
    chance = np.random.default_rng(1)
    depths = chance.integers(0, 500, ROWS)
    columns = {
        "depth": depths,
        "gene": np.char.add("g", chance.integers(0, 5000, ROWS).astype(str)),
        "id": np.arange(ROWS),
        "sorted_with_repeats": np.sort(chance.integers(0, 2 * ROWS, ROWS)),
    }
    table = ow.Lake(tmp_path).save(columns, "project.t")
    group = pq.read_metadata(table.files[0]).row_group(0)
    chunks = map(group.column, range(group.num_columns))
    assert [x.path_in_schema for x in chunks if x.has_dictionary_page] == ["depth", "gene"]
    assert table.to_arrow()["depth"].to_pylist() == depths.tolist()
