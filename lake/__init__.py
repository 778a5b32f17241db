"""Files on a disk or on S3, tables under manifests, and readers of users' formats."""
