"""Read stored tables: aligned ranges, set operations and look-ups."""
