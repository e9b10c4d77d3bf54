"""From the IR to OpenCL C. The text depends on types and proven facts, never on a size or a scalar's value.

Cached programs and tuning records are found by this text, so even a new name in it makes users build and tune again.
"""
