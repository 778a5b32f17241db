"""Turn a scan's input into clean proteins.

Other packages use `proteins` (read and check), `orfs` (translate), `gene` (place residues on a
contig) and `records` (keep on disk).
"""
