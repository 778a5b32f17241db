"""Write a table's rows as sorted parts, and read back only those that are needed."""
