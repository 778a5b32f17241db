"""Hold a run's temporary files, and clear them away."""
