"""Work with many samples: sheets, sets of tables, matrices and distances."""
