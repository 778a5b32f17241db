"""Work with many samples: sheets, sets of tables, matrices and distances.

- `count_samples`, `sets`: counting samples into a set, and using it.
- `matrix_writer`, `matrices`: making a matrix of k-mers by samples, and using it.
- `distances`: comparing every two samples.
- `kmer_groups`: gathering the rows of many samples by k-mer.
"""
