"""What a launch would do and what it did: plans, reports, drawings and timelines."""
