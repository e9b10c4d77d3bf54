"""Cooperative schedules: a GPU's group takes a span of the grid, and its threads help each other through local memory.

Each is a rewrite of the IR, from the body of one work item to that of one thread of a group. The items' operations
and their order stay as they are, whichever thread makes them.
"""
