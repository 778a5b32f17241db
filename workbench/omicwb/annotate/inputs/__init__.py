"""Turn a scan's input into clean proteins."""
