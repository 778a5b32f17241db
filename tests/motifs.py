"""Simulated PROSITE entries, and naive searches for patterns and profiles."""

import math
import re

from omicwb.annotate.prosite import profiles
from omicwb.annotate.prosite.entries import Entry

TRANSITIONS = [source + target for source in "BMID" for target in "MIDE"]


def pattern_entry(accession, pattern, comment="/VERSION=1;"):
    return (
        f"ID   SIM; PATTERN.\nAC   {accession};\nDE   A simulated site.\nPA   {pattern}.\n"
        f"CC   {comment}\n//\n"
    )


def profile_entry(accession, consensus, cutoff=None):
    """Each residue of the consensus scores 10, and any other -10."""
    size, letters = len(consensus), "ACDEFGHIKLMNPQRSTVWY"
    cutoff = 7 * size if cutoff is None else cutoff
    rows = (",".join("10" if x == wanted else "-10" for x in letters) for wanted in consensus)
    blocks = [
        f"/GENERAL_SPEC: ALPHABET='{letters}'; LENGTH={size};",
        f"/DISJOINT: DEFINITION=PROTECT; N1=1; N2={size};",
        "/NORMALIZATION: MODE=1; FUNCTION=LINEAR; R1=1.5; R2=0.25; TEXT='a/b;c';",
        f"/CUT_OFF: LEVEL=0; SCORE={cutoff + 10};",
        f"/CUT_OFF: LEVEL=-1; SCORE={cutoff};",
        "/DEFAULT: D=-4; I=-4; B1=-50; E1=-50; MI=-9; MD=-9; IM=-9; DM=-9;",
        "/I: B1=0;",
        *(f"/M: M={row};" for row in rows),
        "/I: E1=0;",
    ]
    lines = "".join(f"MA   {block}\n" for block in blocks)
    return f"ID   SIM; MATRIX.\nAC   {accession};\nDE   A simulated domain.\n{lines}//\n"


def regex_matches(pattern, protein):
    """For short patterns of capitals and `x`, in proteins without B or Z."""
    regex = pattern.replace("-", "").replace("x", ".").replace("{", "[^").replace("}", "]")
    regex = regex.replace("(", "{").replace(")", "}")
    regex = re.sub(r"\[(\w+)>\]", r"(?:[\1]|$)", re.sub(r"\[<(\w+)\]", r"(?:[\1]|^)", regex))
    regex = re.compile(regex.replace("<", "^").replace(">", "$"))
    kept = [(0, 0)]
    for start in range(len(protein)):
        if (found := regex.match(protein, start)) and found.end() > max(start, kept[-1][1]):
            kept.append((start + 1, found.end()))
    return kept[1:]


def random_profile(choose, scale=1):
    """Every score is stated and random. Gives the parsed profile, and its values by position."""
    size = choose.randint(1, 9)

    def score(forbidden=0.0, most=2):
        return -math.inf if choose.random() < forbidden else scale * choose.randint(-6, most)

    def text(values):
        cells = {key: ",".join(map(str, x)) if type(x) is list else x for key, x in values.items()}
        return " ".join(f"{key}={cell};" for key, cell in cells.items()).replace("-inf", "*")

    rows, blocks = [], []
    for position in range(size + 1):
        match = {"M": [score(0.05, 6) for _ in "ACD"], "M0": score(), "D": score(0.1)}
        insert = {"I": [score(0.1, 0) for _ in "ACD"], "I0": score()}
        insert |= {key: score(0.3) for key in (*TRANSITIONS, "B0", "B1", "E0", "E1")}
        blocks += [f"/M: {text(match)}"] * bool(position) + [f"/I: {text(insert)}"]
        rows.append(match | insert)
    low, high = sorted(choose.choices(range(1, size + 1), k=2))
    head = (
        f"/GENERAL_SPEC: ALPHABET='ACD'; /DISJOINT: DEFINITION=PROTECT; N1={low}; N2={high};"
        " /NORMALIZATION: FUNCTION=LINEAR; R1=0; R2=1; /CUT_OFF: SCORE=1;"
    )
    return *profiles.parse(Entry("P", "p", "MATRIX", {"MA": [head, *blocks]})), rows


def best_alignment(rows, protected, protein, barred):
    """The raw score, the end, and the steps (state, residue, position), with no shortcut."""
    (low, high), never = protected, (-math.inf, ())
    cells, best = {}, (-math.inf, 0, ())

    def after(cell, gain, step):
        score, steps = cells.get(cell, never)
        return score + gain, (*steps, step)

    for i in range(len(protein) + 1):
        letter = "ACD".find(protein[i - 1])
        for j, row in enumerate(rows):
            match, insert = (row[x][letter] if letter >= 0 else row[f"{x}0"] for x in "MI")
            is_barred = i in barred and j >= low
            ways = {
                "B": (row["B1" if i else "B0"], ()) if j < high else never,
                "D": after(("D", i, j - 1), row["D"], ("D", i, j)),
                "M": after(("M", i - 1, j - 1), match, ("M", i, j)),
                "I": after(("I", i - 1, j), insert, ("I", i, j)),
            }
            ways |= {
                x: never for x, last in (("M", high), ("I", high - 1)) if is_barred and j <= last
            }
            for to in "MIDE":
                options = [(x[0] + row[at + to], x[1]) for at, x in ways.items() if at + to != "BE"]
                cells[to, i, j] = max(options, key=lambda option: option[0])
            score, steps = cells["E", i, j]
            score += row["E0" if i == len(protein) else "E1"]
            if i and j >= low and score > best[0]:
                best = score, i, steps
    return best


def alignments(rows, protected, protein, cutoff):
    """The start, end and raw score of each."""
    (low, high), barred = protected, set()
    while (best := best_alignment(rows, protected, protein, barred))[0] >= cutoff:
        score, end, steps = best
        used = [(state, i, j) for state, i, j in steps if state != "D"]
        if used:
            yield used[0][1], end, score
        inside = [i for state, i, j in used if low <= j <= high - (state == "I")]
        if not inside:
            return
        barred |= {*range(inside[0], inside[-1] + 1)}
