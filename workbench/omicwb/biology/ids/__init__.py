"""Map ids from one type to another, and to other species.

`translation` has the public functions, `mapping` maps ids for the other analyses, `links` looks
up the mapping tables, and `lists` reads the ids that a user gives.
"""
