"""Test GO terms or other gene sets in a list or a ranking. `analysis` has the public function."""
