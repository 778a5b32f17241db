"""Parse and check FASTA and FASTQ, in blocks that may end at any byte."""

from omicwb.kernels import layout as L
from omicwb.kernels.bits import cast, smaller, trailing_zeros
from omicwb.kernels.jit import kernel, step
from omicwb.kernels.spans import Bytes, Ints, load, store

LINE_FEED, RETURN, TAB, SPACE = b"\n\r\t "
FASTA, FASTQ, PLUS_SIGN, STAR, DASH, DOT, TILDE, QUERY = b">@+*-.~?"
LOWER_A, LOWER_Z, LEAST_SCORE, MOST_SCORE = b"az!~"
CASE_BIT = 32  # which makes a letter lower case
STRIDE = 32  # bytes that one step tests or copies


@step
def is_line_end(byte: int) -> bool:
    """Tell whether a byte is a line feed or a carriage return."""
    return byte == LINE_FEED or byte == RETURN


@step
def is_blank(byte: int) -> bool:
    """Tell whether a byte is white space."""
    return byte == SPACE or TAB <= byte <= RETURN


@step
def is_mark(byte: int) -> bool:
    """Tell whether a byte is part of a UTF-8 byte-order mark, as files joined by `cat` have."""
    return byte == 0xEF or byte == 0xBB or byte == 0xBF


@step
def is_gap(byte: int) -> bool:
    """Tell whether a byte stands for a gap or a stop in a sequence."""
    return byte == DASH or byte == DOT or byte == STAR or byte == TILDE or byte == QUERY


@step
def skip_range(text: Bytes, at: int, low: int, high: int) -> int:
    """Find the first position from `at` whose byte is not within low..high."""
    while at + STRIDE <= len(text):
        outside = load(text, at, 8, STRIDE) - low > high - low
        if outside:
            return at + trailing_zeros(outside)
        at += STRIDE
    while at < len(text) and low <= text[at] <= high:
        at += 1
    return at


@step
def is_line(text: Bytes, at: int, length: int, fold: int, low: int, high: int) -> bool:
    """Test for a line of just this length here, with each byte `| fold` within low..high.

    Testing a guess is quicker than a search: the CPU runs ahead without waiting for the answer.
    """
    last = at + length - STRIDE
    if length < STRIDE or at + length >= len(text) or text[at + length] != LINE_FEED:
        return False
    # The subtraction wraps, which puts the allowed bytes above all others.
    least = (load(text, last, 8, STRIDE) | fold) - (high + 1)
    while at < last:
        least = smaller(least, (load(text, at, 8, STRIDE) | fold) - (high + 1))
        at += STRIDE
    return not least < 255 - high + low


@step
def skip_title(text: Bytes, at: int) -> int:
    """Find the next line end, or a zero byte, which only damage puts there."""
    at = skip_range(text, at, RETURN + 1, 255)
    while at < len(text) and text[at] != 0 and not is_line_end(text[at]):
        at = skip_range(text, at + 1, RETURN + 1, 255)
    return at


@step
def copy_letters(text: Bytes, at: int, out: Bytes, filled: int) -> int:
    """Copy a run of letters, and some bytes after it. Returns the length of the run."""
    run = 0
    while at + run + STRIDE <= len(text):
        chunk = load(text, at + run, 8, STRIDE)
        store(out, filled + run, chunk)
        others = (chunk | CASE_BIT) - LOWER_A > LOWER_Z - LOWER_A
        if others:
            return run + trailing_zeros(others)
        run += STRIDE
    while at + run < len(text) and LOWER_A <= text[at + run] | CASE_BIT <= LOWER_Z:
        out[filled + run] = text[at + run]
        run += 1
    return run


@step
def mask_low_quality(text: Bytes, at: int, stop: int, out: Bytes, to: int, floor: int) -> None:
    """Put `*` for each letter whose quality byte is below `floor`."""
    while at + 16 <= stop:
        # Quality bytes are below 128, so the top bit of the difference is its sign.
        low = ((load(text, at, 8, 16) - floor) >> 7) * 255
        store(out, to, smaller(load(out, to, 8, 16), (low ^ 255) | cast(STAR, 8)))
        at += 16
        to += 16
    for i in range(stop - at):
        if text[at + i] < floor:
            out[to + i] = STAR


@step
def widen_score_range(text: Bytes, at: int, stop: int, state: Ints) -> None:
    """Make the state's range of quality bytes cover `text[at:stop]`. It nearly always does."""
    if at < stop and state[L.HIGHEST_SCORE] == 0:
        state[L.LOWEST_SCORE] = state[L.HIGHEST_SCORE] = text[at]
    while at < stop:
        at = skip_range(text, at, state[L.LOWEST_SCORE], state[L.HIGHEST_SCORE])
        if at < stop and text[at] < state[L.LOWEST_SCORE]:
            state[L.LOWEST_SCORE] = text[at]
        elif at < stop:
            state[L.HIGHEST_SCORE] = text[at]


@step
def pass_byte(text: Bytes, at: int, state: Ints) -> int:
    """Step over one byte, and count it if it ends a line."""
    if text[at] == LINE_FEED:
        state[L.LINE_FEEDS] += 1
    elif text[at] == RETURN:
        state[L.RETURNS] += 1
    return at + 1


@step
def copy_range(text: Bytes, at: int, stop: int, out: Bytes, to: int) -> int:
    """Copy `text[at:stop]`, and some bytes after it. Returns where the copy ends."""
    end = to + stop - at
    while at < stop and at + STRIDE <= len(text):
        store(out, to, load(text, at, 8, STRIDE))
        at += STRIDE
        to += STRIDE
    for i in range(stop - at):
        out[to + i] = text[at + i]
    return end


@step
def walk(
    text: Bytes,
    out: Bytes,
    state: Ints,
    quality_floor: int,
    whole: bool,
    titles: Bytes,
    scores: Bytes,
    starts: Ints,
) -> int:
    """Parse a block. `whole` is a constant, so a kernel pays only for what it keeps.

    The modes are in file order, so that one turn of the loop reads a four-line record.
    """
    mode, marker, filled = state[L.MODE], state[L.MARKER], state[L.FILLED]
    letters, qualities = state[L.LETTERS], state[L.QUALITIES]
    at, end, fault, run = 0, len(text), 0, 0
    while at < end:
        if mode == L.BETWEEN:
            if is_blank(text[at]) or is_mark(text[at]):
                at = pass_byte(text, at, state)
                continue
            if text[at] != marker:
                fault = L.NOT_A_RECORD
                break
            state[L.RECORDS] += 1
            if whole:
                starts[0] += 1
                starts[2 * starts[0]], starts[2 * starts[0] + 1] = starts[1], filled
                at += 1
            else:
                out[filled] = LINE_FEED
                filled += 1
            letters = qualities = 0
            mode = L.TITLE

        if mode == L.TITLE:
            stop = skip_title(text, at)
            if whole:
                starts[1] = copy_range(text, at, stop, titles, starts[1])
            at = stop
            if at == end:
                break
            if text[at] == 0:
                fault = L.BAD_TITLE
                break
            at = pass_byte(text, at, state)
            mode = L.LINE_START

        if mode == L.LINE_START or mode == L.SEQUENCE:
            while True:
                if is_line(text, at, run, CASE_BIT, LOWER_A, LOWER_Z):
                    copy_range(text, at, at + run, out, filled)
                else:
                    run = copy_letters(text, at, out, filled)
                at += run
                filled += run
                letters += run
                if run:
                    mode = L.SEQUENCE
                if at == end or text[at] != LINE_FEED:
                    break
                at = pass_byte(text, at, state)
                mode = L.LINE_START
                if at == end or text[at] == PLUS_SIGN:
                    break
            if at == end:
                break
            byte = text[at]
            if mode == L.LINE_START and marker == FASTQ and byte == PLUS_SIGN:
                mode = L.PLUS
            elif mode == L.LINE_START and marker == FASTA and (byte == FASTA or is_mark(byte)):
                mode = L.BETWEEN
            elif is_blank(byte):
                if byte == RETURN:
                    mode = L.LINE_START
                at = pass_byte(text, at, state)
            elif is_gap(byte):
                out[filled] = byte
                at += 1
                filled += 1
                letters += 1
                mode = L.SEQUENCE
            else:
                fault = L.BAD_LETTER
                break

        if mode == L.PLUS:
            is_bare = at + 1 < end and load(text, at, 16, 1) == LINE_FEED << 8 | PLUS_SIGN
            at = at + 1 if is_bare else skip_title(text, at)
            if at == end:
                break
            if text[at] == 0:
                fault = L.BAD_TITLE
                break
            at = pass_byte(text, at, state)
            mode = L.QUALITY if letters else L.BETWEEN

        if mode == L.QUALITY:
            stop = at + letters - qualities
            if not is_line(text, at, stop - at, 0, LEAST_SCORE, MOST_SCORE):
                stop = skip_range(text, at, LEAST_SCORE, MOST_SCORE)
            if qualities + stop - at > letters:
                fault = L.UNEQUAL_LENGTHS
                break
            if whole:
                copy_range(text, at, stop, scores, filled - letters + qualities)
            elif quality_floor:
                mask_low_quality(text, at, stop, out, filled - letters + qualities, quality_floor)
                widen_score_range(text, at, stop, state)
            qualities += stop - at
            at = stop
            if at == end:
                break
            mode = L.AFTER_QUALITY

        if mode == L.AFTER_QUALITY:
            if not is_blank(text[at]):
                fault = L.BAD_QUALITY
                break
            if is_line_end(text[at]):
                mode = L.BETWEEN
                if qualities < letters:
                    mode = L.QUALITY
                    state[L.SHORT_RECORD] = state[L.RECORDS]
            at = pass_byte(text, at, state)

    state[L.MODE], state[L.FILLED] = mode, filled
    state[L.LETTERS], state[L.QUALITIES] = letters, qualities
    if fault:
        state[L.CULPRIT] = text[at]
    return fault


@kernel
def parse(text: Bytes, out: Bytes, state: Ints, quality_floor: int) -> int:
    """Append the sequences in `text` to `out`, each after a line feed.

    `out` needs room for all of `text`. With a quality floor it must still hold the letters
    of an unfinished record. Returns 0, or the fault with its byte in `state[CULPRIT]`.
    """
    return walk(text, out, state, quality_floor, False, out, out, state)


@kernel
def parse_whole(
    text: Bytes, out: Bytes, state: Ints, titles: Bytes, scores: Bytes, starts: Ints
) -> int:
    """Append sequences, titles and qualities, with nothing between records.

    A quality has the same place in `scores` as its letter in `out`. `starts` holds pairs: first
    the number of records and of title bytes, then where each title and sequence begins.
    """
    return walk(text, out, state, 0, True, titles, scores, starts)
