"""Read stored tables: in step with each other, by k-mer, or in some order.

- `aligned_ranges`, `placement`: walking several tables together, a range of places at a time.
- `operations`, `formula`: unions, intersections and differences.
- `lookup`: the counts of given k-mers.
- `alphabetical` (with `entries`), `most_frequent`: rows by k-mer, and by count.
"""
