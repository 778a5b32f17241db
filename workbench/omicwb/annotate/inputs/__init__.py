"""Turn a scan's input into clean proteins.

Other packages use `proteins` (read and check), `orfs` (translate) and `records` (keep on disk).
"""
