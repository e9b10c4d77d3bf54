"""Preparing a job, which is a list of steps over tiles, and running it on one device."""
