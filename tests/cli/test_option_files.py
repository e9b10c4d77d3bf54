"""`anysize demo options --input`, on files as people save them."""

import csv
import os
from pathlib import Path

import pytest

from anysize.cli.demo.options import plain_tree

HEADER = "spot,strike,years,rate,volatility"
PUT = plain_tree(36.5, 40, 1, 0.06, 0.2, 9, "put", True, 0)


@pytest.fixture
def price(anysize):
    def run(text, *arguments):
        Path("book.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return anysize(
            "demo", "options", "--input", "book.csv", "--steps", 9, "--device", "python", *arguments
        )

    return run


@pytest.mark.parametrize(
    ("delimiter", "text"),
    [
        (",", f"{HEADER},kind,american\n36.5,40,1,0.06,0.2,put,true"),
        (
            ",",
            f'\ufeff{HEADER.upper()}, Kind, American,,\r\n\r\n36.5, "40", 1, 6%, 2e-1, PUT , 1,,\r\n,,,\r\n',
        ),
        (";", "Puts, May\n\nStyle;Type;Vol;Rate;Years;Strike;Spot\nAmerican;P;0,2;6,0 %;1;40;36,500\n"),
        ("\t", "spot\tstrike\tyears\trate\tvolatility\tkind\tamerican\r36.5\t40\t1\t.06\t.2\tput\tyes\r"),
    ],
)
def test_every_dialect_gives_the_same_price(price, delimiter, text):
    outcome = price(text)
    header, row = csv.reader(outcome.out.splitlines(), delimiter=delimiter)
    assert (header[-1], len(row)) == ("price", 8)
    assert row[-1] == f"{PUT:.10g}".replace(".", "," if delimiter == ";" else ".")
    assert "Checked" in outcome.err


def test_rows_keep_their_order_and_their_own_steps(price):
    rows = [f"36,40,1,0.06,0.2,0.03,{steps}" for steps in (7, 2, 7)]
    outcome = price("\n".join([f"{HEADER},Dividend_Yield,steps", *rows]), "--output", "book.csv")
    prices = [float(row["price"]) for row in csv.DictReader(Path("book.csv").read_text().splitlines())]
    assert prices == pytest.approx(
        [plain_tree(36, 40, 1, 0.06, 0.2, n, "call", False, 0.03) for n in (7, 2, 7)]
    )
    assert "Wrote" in outcome.out


def test_text_stays_text(price):
    outcome = price(f'{HEADER},=id,Price,memo\n36,40,1,-0.01,0.2,=1+1,@x,"a, ""b"""\n')
    header, row = csv.reader(outcome.out.splitlines())
    assert header[5:] == ["'=id", "Price", "memo", "new price"]
    assert row[3:8] == ["-0.01", "0.2", "'=1+1", "'@x", 'a, "b"']


def test_doubtful_readings_stop_the_command(price):
    assert price(f"{HEADER},memo\n36,40,1,0.05,400%,x").status == 0
    outcome = price(f"{HEADER},knid\n36,40,1,0.05,20,put")
    notes = outcome.err
    assert (outcome.status, outcome.out) == (1, "")
    assert "column 6 (knid) looks like kind" in notes
    assert "taken as kind = call" in notes
    assert "not read: 'knid'" in notes
    assert "row 2, column 5 (volatility): volatility is read as 2000%" in notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}\n\n36,forty,1,0.06,0.2", "row 3, column 2 (strike): 'forty' is not a number"),
        (f"{HEADER}\n36,40,1,0.06", "row 2, column 5 (volatility): the cell is empty"),
        (f"{HEADER}\n36,40,1,nan,0.2", "column 4 (rate): 'nan' is not a number"),
        (f'{HEADER}\n"1,234",40,1,0.06,0.2', "thousands separator"),
        (f"{HEADER.replace(',', ';')}\n1.234;40;1;0,06;0,2", "Write 1234 or 1,2340"),
        (
            f"{HEADER.replace(',', ';')}\n1.250;1.300;1;6%;20%",
            "row 2, column 1 (spot): '1.250' could be 1250, with a thousands separator, or the decimal 1.25",
        ),
        (f"{HEADER.replace(',', chr(9))}\n1,250\t40\t1\t6%\t20%", "could be 1250"),
        (f"{HEADER.replace(',', ';')}\n36,5;40;1;0.06;0.2", "'0.06' is not a number such as 1234,5"),
        (f"{HEADER}\n36,40%,1,0.06,0.2", "cannot be a percentage"),
        (f"{HEADER}\n36,40,1,0,06,0,2", "row 2 has 7 cells"),
        (f"{HEADER},kind\n36,40,1,0.06,0.2,swap", "column 6 (kind): 'swap' is neither"),
        (f"{HEADER},style\n36,40,1,0.06,0.2,asian", "column 6 (style): 'asian'"),
        (f"{HEADER},steps\n36,40,1,0.06,0.2,1.000", "column 6 (steps)"),
        (
            f"{HEADER},steps\n36,40,1,0.06,0.2,3\n36,40,-1,0.06,0.2,2",
            "row 3, column 3 (years): years must not",
        ),
        (f"{HEADER}\n36,40,1,0.06,0.001", "row 2: the probability"),
        (f'{HEADER},id\n36,40,1,0.06,0.2,"a\n36,40,1,0.06,0.2,b\n', "row 2 opens a quote"),
        (f"{HEADER},Vol\n36,40,1,0.06,0.2,0.3", "'volatility' and 'Vol' both"),
        ("spot,strike,years\n1,2,3", "no column rate, volatility"),
        (HEADER, "no options"),
        ("", "no row names the columns"),
        (HEADER.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_file_is_named_and_nothing_is_written(price, text, message):
    outcome = price(text, "--output", "prices.csv")
    assert outcome.status == 1
    assert message in outcome.err
    assert os.listdir() == ["book.csv"]
