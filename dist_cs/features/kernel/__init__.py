"""The one loop over time that every feature of history comes from, in a batch and live.

It knows no aggregate. It follows a `Code`, which plan.py makes from the declared features. For a row, *reads* copy some
cells of its keys into registers, and *operations* do arithmetic on those. For an event, the same two find the values
that its *writes* then put into cells.
"""
