"""Test which GO terms are over-represented in a list. `analysis` has the public function."""
