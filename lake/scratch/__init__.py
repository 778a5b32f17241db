"""Hold a run's temporary files, and clear them away.

`temporary` places and removes scratch folders, `spill` keeps Arrow batches in them, `checksummed`
keeps bytes, and `receipts` records finished tasks so that a run can resume.
"""
