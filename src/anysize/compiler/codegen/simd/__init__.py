"""SIMD vectorisation: a block of neighbouring work items runs in lockstep, one in each lane of a CPU's vectors.

A C compiler vectorises only a plain innermost loop: none that holds another loop, a check, a call or a gather.
Here a variable that differs between the items becomes a vector, and where they part ways a mask says which lanes
are running. Each item still does the same operations in the same order, so no bit changes.
"""
