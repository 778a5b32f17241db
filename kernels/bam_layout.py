"""Hold the numbers that the BAM kernels and their caller must agree on."""

# The state of `decode`: the bytes read and written, the records seen, and the form of the text.
USED, FILLED, RECORDS, FORM = range(4)
FASTA, FASTQ, AS_FIRST_READ = range(3)

# What `decode` returns for a bad record.
DAMAGED, BAD_NAME, HIDDEN_BASES, NO_QUALITIES = range(1, 5)

LETTERS = b"=ACMGRSVTWYHKDBN" + b"=TGKCYSBAWRDMHVN"
"""The letter of each 4-bit code, and then its complement."""
