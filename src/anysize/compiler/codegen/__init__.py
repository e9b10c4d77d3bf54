"""From the IR to OpenCL C. The text depends on types and proven facts, never on a size or a scalar's value."""
