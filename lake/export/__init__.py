"""Write results to the files that users name."""
