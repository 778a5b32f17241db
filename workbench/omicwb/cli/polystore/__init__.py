"""Define `omicwb query`, and the commands of the polystore's engines."""
