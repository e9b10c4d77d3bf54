"""Filling in text in which `$name` stands for a random choice, and `@name` for one that is made only once."""

import re


class Templates:
    """A subclass has one method for each name. It takes the depth that is left, and gives text."""

    def __init__(self, rng):
        self.rng = rng

    def fill(self, options, depth=2, **given):
        """One of the options, filled in. `@name2` is another choice of the same kind as `@name`."""

        def expand(match):
            sign, name, number = match.groups()
            if sign == "$":
                return getattr(self, name)(depth - 1)
            if name + number not in given:
                given[name + number] = getattr(self, name)(depth - 1)
            return given[name + number]

        return re.sub(r"([$@])([a-z_]+)(\d?)", expand, self.rng.choice(options))

    def chance(self, probability):
        return self.rng.random() < probability

    def small(self, depth):
        return str(self.rng.choice([1, 1, 2, 2, 3, 4, 5, 8]))

    def signed(self, depth):
        return str(self.rng.randrange(-3, 4))

    def compare(self, depth):
        return self.rng.choice(["<", "<=", ">", ">=", "==", "!="])


def indented(lines):
    return [f"    {line}" for line in lines]
