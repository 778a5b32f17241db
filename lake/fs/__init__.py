"""Read and write files by path or URL, on a disk or on S3.

Other packages use `files` (every operation on a file or folder) and `download` (copy an input and
record where it came from).
"""
