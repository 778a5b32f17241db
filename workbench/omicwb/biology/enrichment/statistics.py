"""The tests of an enrichment, as SQL."""


def _log_choices(n: str, k: str) -> str:
    """Write SQL for the logarithm of `n` choose `k`."""
    return f"(lgamma({n} + 1) - lgamma({k} + 1) - lgamma({n} - ({k}) + 1))"


UPPER_TAIL = f"""CASE WHEN hits <= greatest(list_size + term_size - background_size, 0) THEN 1.0
        ELSE least(1.0, list_sum([
            exp({_log_choices("term_size", "k")}
                + {_log_choices("background_size - term_size", "list_size - k")}
                - {_log_choices("background_size", "list_size")})
            FOR k IN generate_series(hits, least(term_size, list_size))
        ])) END"""
"""The hypergeometric chance of `hits` or more of `term_size` members in a list of `list_size`."""

BENJAMINI_HOCHBERG = """min(p_value * terms_tested / rank) OVER (ORDER BY rank DESC)"""
"""The false discovery rate, where `rank` counts the terms from the least `p_value` up."""
