"""Launches whose indices come from data, on arrays too large for the device: each becomes several ordinary ones.

`sequence.py` chooses the way, and is the place to start reading.
"""
