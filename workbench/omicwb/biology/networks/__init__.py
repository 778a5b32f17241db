"""Build the network around a list of ids.

`analysis` has the public function, and `result` the `Network` that it returns.
"""
