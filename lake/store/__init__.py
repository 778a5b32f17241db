"""Keep files under numbered manifests, with checksums, and commit them atomically."""
