"""Choose how a query runs, and measure the choices.

`planner` makes a plan, `explanation` puts it into words, and `monitor` keeps its times.

`pushdown` sends comparisons to a cast's source. They stay outside a cast into a text or a stream,
and most casts into an array, because fewer rows would change the scores, the watermark or the
shape.
"""
