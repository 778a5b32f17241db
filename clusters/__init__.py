"""Where graphs run, with how many threads and how much memory, and how they report progress."""
