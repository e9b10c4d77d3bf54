"""Tracing a computation on numbers that remember where they came from, to repeat it for others by arithmetic alone.

The computation runs once, unchanged, with `Symbolic` numbers among its inputs. Each has a real value, so every branch
is taken as usual, and each comparison leaves a *guard*: `n - 1 < 4096` holds for all `n <= 4096`. For any inputs that
pass the guards, the computation would take the same branches, so its result differs only in its formulas' values.

Whatever a formula cannot express, such as `int(n)`, `range(n)` or `f"{n}"`, fixes the number by a guard. That is safe,
but the result then serves no other value: use `call` there instead. One thing leaves no guard, namely that a key is
missing from a set or a dict. Code that runs under a trace may take that for ignorance, but not for proof that two
numbers differ.
"""
