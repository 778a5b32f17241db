"""Search each distinct protein once, and keep the results in the lake."""
