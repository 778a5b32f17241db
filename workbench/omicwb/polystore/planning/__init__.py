"""Choose how a query runs, and measure the choices.

`planner` makes a plan, `explanation` puts it into words, and `monitor` keeps its times.
"""
