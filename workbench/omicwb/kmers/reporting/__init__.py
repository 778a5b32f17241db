"""Go from reads to one page on a genome: its ploidy, its size and its assembly's quality."""
