"""Start a scheduler, and keep the jobs that serve it running."""
