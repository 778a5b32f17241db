"""Feed a stream from text files, finished or still growing."""
