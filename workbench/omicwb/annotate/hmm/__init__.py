"""Search proteins with profile HMMs."""
