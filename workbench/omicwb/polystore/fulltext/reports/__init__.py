"""Read the words of reports, whichever program saved them."""
