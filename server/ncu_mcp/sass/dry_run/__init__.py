"""Run one block's integer arithmetic on the CPU, to learn what a report didn't count.

The thread indices and the launch shape are known. The arguments and the data are not, so every
value carries its `Origin`, and whatever rests on those is an assumption.
"""
