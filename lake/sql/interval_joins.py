"""Give SQL the table macros that join intervals: overlap_join, overlap_count and nearest_join.

DuckDB would compare all pairs on a chromosome. Here each interval is listed in the bins that it
touches, and bins are joined by equality. A bin is a few mean lengths wide, so that the listing is
never much longer than the tables, however long some intervals are.
"""

import re

BIN_LENGTHS = 4  # mean lengths of an interval, in the width of a bin

_CHROMOSOMES = r"""
CREATE TEMP MACRO _plain_chromosome(name) AS
    regexp_replace(regexp_replace(upper(name), '^CHR', ''), '^M$', 'MT');

-- The chromosomes of a table, each with all of its spellings.
CREATE TEMP MACRO _chromosomes(intervals) AS TABLE
    SELECT _plain_chromosome(name) AS plain, list(name ORDER BY name) AS names,
        sum(bases) AS bases, sum(n) AS n
    FROM (
        SELECT chr::VARCHAR AS name, count(*) AS n, sum(CASE
            WHEN chr IS NULL OR start IS NULL OR "end" IS NULL
                THEN error('an interval lacks its chr, start or end; remove such rows')
            WHEN "end" + 1 < start THEN error(format(
                '{}:{}-{} ends before it starts; put the lesser position first', chr, start, "end"))
            ELSE "end" + 1 - start END) AS bases
        FROM query_table(intervals) GROUP BY chr)
    GROUP BY plain;

-- A number for each chromosome that both tables have, with its name in each.
CREATE TEMP MACRO _shared_chromosomes(a, b) AS TABLE
    WITH _named AS (
        SELECT plain, x.names AS a_names, y.names AS b_names, x.names NOTNULL AND y.names NOTNULL
            AS is_shared, coalesce(x.bases, 0) + coalesce(y.bases, 0) AS bases,
            coalesce(x.n, 0) + coalesce(y.n, 0) AS n
        FROM _chromosomes(a) x FULL JOIN _chromosomes(b) y USING (plain)
    ), _checked AS (
        SELECT list((a_names, b_names)) FILTER (is_shared) AS pairs, CASE
            WHEN bool_or(a_names != b_names AND len(a_names) + len(b_names) > 2) THEN error(format(
                'one chromosome has several names, {}; spell it in one way',
                min(list_sort(list_distinct(a_names || b_names)))
                    FILTER (a_names != b_names AND len(a_names) + len(b_names) > 2)))
            -- Tables of chr1 and of chr2 simply do not meet. Other names may be two styles.
            WHEN NOT bool_or(is_shared) AND count(a_names) > 0 AND count(b_names) > 0
                AND NOT bool_and(regexp_full_match(plain, '\d+|X|Y|MT')) THEN error(format(
                'no chromosome is in both tables: one has {}, and the other {}; name them alike',
                min(a_names[1]), min(b_names[1])))
            ELSE BIN_LENGTHS * (1 + sum(bases) FILTER (is_shared) // sum(n) FILTER (is_shared))
            END::BIGINT AS width
        FROM _named
    )
    SELECT *, row_number() OVER (ORDER BY a_name) AS number FROM (
        SELECT unnest(pair[1]) AS a_name, unnest(pair[2]) AS b_name, width
        FROM (SELECT unnest(coalesce(pairs, [NULL])) AS pair, width FROM _checked))
    WHERE width > 0;
""".replace("BIN_LENGTHS", str(BIN_LENGTHS))

# An interval of no length ends one before it starts. As in bedtools, it covers both neighbours.
_ENDS = "least(t.start, t.end)::BIGINT AS _low, greatest(t.start, t.end)::BIGINT AS _high"
_SIDES = f"""
    WITH _shared AS MATERIALIZED (FROM _shared_chromosomes(a, b)),
    _a AS (
        SELECT t.*, s.number AS _chr, s.width AS _width, {_ENDS}
        FROM query_table(a) t LEFT JOIN _shared s ON t.chr::VARCHAR = s.a_name),
    _b AS (
        SELECT COLUMNS(t.*) AS 'b_\\0', s.number AS _chr, s.width AS _width, {_ENDS}
        FROM query_table(b) t JOIN _shared s ON t.chr::VARCHAR = s.b_name),
    _numbered AS MATERIALIZED (SELECT *, row_number() OVER () AS _row FROM _a)
"""
_WORKING = "_chr, _width, _low, _high"


def _pairs(a: str) -> str:
    """Write the join of `a`, as x, to the rows of _b that overlap it, as y."""
    bins = "unnest(generate_series(_low // _width, _high // _width)) AS _bin"
    # Two intervals may share several bins, and count only in the first.
    return f"""(SELECT *, {bins} FROM {a}) x JOIN (SELECT *, {bins} FROM _b) y
        ON x._chr = y._chr AND x._bin = y._bin
        AND greatest(x._low, y._low) <= least(x._high, y._high)
        AND greatest(x._low, y._low) >= x._bin * x._width"""


MACROS = f"""{_CHROMOSOMES}
CREATE TEMP MACRO overlap_join(a, b) AS TABLE {_SIDES}
    SELECT x.* EXCLUDE ({_WORKING}, _bin), y.* EXCLUDE ({_WORKING}, _bin),
        greatest(least(x."end", y.b_end) + 1 - greatest(x.start, y.b_start), 0) AS overlap
    FROM {_pairs("_a")};

CREATE TEMP MACRO overlap_count(a, b) AS TABLE {_SIDES},
    _counts AS (SELECT x._row, count(*) AS n FROM {_pairs("_numbered")} GROUP BY x._row)
    SELECT x.* EXCLUDE ({_WORKING}, _row), coalesce(c.n, 0) AS count
    FROM _numbered x LEFT JOIN _counts c USING (_row);

CREATE TEMP MACRO nearest_join(a, b) AS TABLE {_SIDES},
    _hits AS MATERIALIZED (
        SELECT x.* EXCLUDE (_bin), y.* EXCLUDE ({_WORKING}, _bin) FROM {_pairs("_numbered")}),
    -- For the rest of a, the nearest has the last end before it, or else the next start.
    _apart AS MATERIALIZED (
        SELECT x.*, least(x._low - earlier._high, later._low - x._high) AS _gap
        FROM (FROM _numbered ANTI JOIN _hits USING (_row)) x
        ASOF LEFT JOIN _b earlier ON x._chr = earlier._chr AND x._low > earlier._high
        ASOF LEFT JOIN _b later ON x._chr = later._chr AND x._high < later._low)
    SELECT * EXCLUDE ({_WORKING}, _row), 0::BIGINT AS distance FROM _hits
    UNION ALL
    SELECT x.* EXCLUDE ({_WORKING}, _row, _gap), y.* EXCLUDE ({_WORKING}), x._gap
    FROM _apart x JOIN _b y ON x._chr = y._chr AND x._low - x._gap = y._high
    UNION ALL
    SELECT x.* EXCLUDE ({_WORKING}, _row, _gap), y.* EXCLUDE ({_WORKING}), x._gap
    FROM _apart x JOIN _b y ON x._chr = y._chr AND x._high + x._gap = y._low
    UNION ALL
    SELECT x.* EXCLUDE ({_WORKING}, _row, _gap), y.* EXCLUDE ({_WORKING}), NULL
    FROM _apart x LEFT JOIN _b y ON false WHERE x._gap IS NULL;
"""


def are_called(query: str) -> bool:
    """Tell whether some SQL may call one of these macros."""
    return bool(re.search(r"\b(overlap_join|overlap_count|nearest_join)\s*\(", query, re.I))
