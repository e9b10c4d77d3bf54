"""Pricing a random book of options, or the user's own from a CSV file."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import typer

from anysize import ops
from anysize.cli.demo.option_file import OptionFile
from anysize.cli.demo.report import confirm, say, timed
from anysize.cli.terminal import counted, fail, note
from anysize.files.atomic import replacing
from anysize.files.errors import failing_to
from anysize.io import require_memory
from anysize.ops.options import BadOption

# Arguments of binomial_option, each with an element for every option.
Book = dict[str, Any]

_USUAL_SIZE = 4099
_MOST_CHECKED, _MOST_CHECKED_NODES = 64, 20_000_000
_TOLERANCE = 1e-8


def run(
    size: int | None = None, steps: int = 1000, input: Path | None = None, output: Path | None = None
) -> None:
    if input is not None and size is not None:
        raise typer.BadParameter("--size is for a random book, and --input gives the options")
    if input is not None:
        _price_file(input, output, steps)
    elif output is not None:
        raise typer.BadParameter("--output takes the prices of the file in --input")
    else:
        _price(_random_book(size or _USUAL_SIZE, steps))


def _random_book(size: int, steps: int) -> Book:
    require_memory(320 * size, f"a book of {size:,} options")
    rng = np.random.default_rng(0)
    ranges = {"spot": (70, 130), "strike": (90, 110), "years": (0.25, 2), "volatility": (0.15, 0.5)}
    ranges |= {"rate": (0, 0.08), "dividend": (0, 0.04)}
    book: Book = {name: rng.uniform(low, high, size) for name, (low, high) in ranges.items()}
    book |= {"kind": rng.choice(["call", "put"], size), "american": rng.random(size) < 0.5}
    return book | {"steps": np.full(size, steps)}


def _price_file(input: Path, output: Path | None, steps: int) -> None:
    table = OptionFile(input, steps)
    for remark in table.notes:
        note(remark)
    if doubts := table.doubts:
        fail(f"cannot price {input}: {'; '.join(doubts)}")
    with ExitStack() as stack:
        unfinished = stack.enter_context(replacing(output)) if output else None
        try:
            with redirect_stdout(sys.stdout if output else sys.stderr):
                text = table.with_prices(_price(table.book))
        except BadOption as error:
            fail(f"cannot price {input}: {table.place(error.index[0], error.problem)}")
        if output and unfinished:
            with failing_to("write", output):
                unfinished.write_text(text, "utf-8", newline="")
    if output:
        say("Wrote", str(output))
    else:
        print(text, end="")


def _price(book: Book) -> np.ndarray:
    steps = book["steps"]
    require_memory(16 * int(steps.max()), f"a tree of {steps.max():,} steps")
    say("Input", f"{counted(len(steps), 'option')}, on trees of up to {counted(steps.max(), 'step')}")
    prices = np.empty(len(steps))
    with timed("Priced"):
        for count in np.unique(steps):
            (rows,) = np.nonzero(steps == count)
            arguments = {name: column[rows] for name, column in book.items()}
            try:
                prices[rows] = ops.binomial_option(**arguments | {"steps": count})
            except BadOption as error:
                raise BadOption(error.problem, (rows[error.index],)) from None
    _check(book, prices)
    return prices


def _check(book: Book, prices: np.ndarray) -> None:
    """NumPy would take minutes over all of them."""
    affordable = max(2 * _MOST_CHECKED_NODES // int(book["steps"].max()) ** 2, 1)
    rows = np.linspace(0, len(prices) - 1, min(len(prices), _MOST_CHECKED, affordable)).astype(int)
    expected = np.array([plain_tree(**{name: column[row] for name, column in book.items()}) for row in rows])
    is_right = np.abs(prices[rows] - expected) <= _TOLERANCE * (book["spot"] + book["strike"])[rows]
    confirm(is_right, "prices" if len(rows) == len(prices) else "sampled prices", "a tree in NumPy")


def plain_tree(
    spot: float,
    strike: float,
    years: float,
    rate: float,
    volatility: float,
    steps: int,
    kind: str,
    american: bool,
    dividend: float,
) -> float:
    """The textbook's tree, sharing no code with the kernel."""
    dt = years / steps
    jump = volatility * np.sqrt(dt)
    up = (np.expm1((rate - dividend) * dt) - np.expm1(-jump)) / (2 * np.sinh(jump)) if jump else 0.5
    # No path that counts climbs as far as the cap, which keeps a call's payoff finite.
    spots = spot * np.exp(np.minimum(np.arange(-steps, steps + 1) * jump, 600))
    payoffs = np.maximum(spots - strike if kind == "call" else strike - spots, 0)
    values = payoffs[::2]
    for back in range(1, steps + 1):
        values = np.exp(-rate * dt) * (up * values[1:] + (1 - up) * values[:-1])
        if american:
            values = np.maximum(values, payoffs[back:-back:2])
    return float(values[0])
