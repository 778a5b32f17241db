"""Carry out the stages of a load.

`landing` checks and converts the files, `master` sorts their records into parts, and
`publication` commits every zone. `releases` checks the name that a load would take.

The text is cut into pieces, whose tasks spill their rows by partition.
"""
