"""Read and write files by path or URL, on a disk or on S3."""
