"""Analyse a list of hits on the interaction network.

`propagation` ranks genes by the random walks of `walks`, and `components` finds modules.
"""
