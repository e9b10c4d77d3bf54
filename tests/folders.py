"""Where the tests find files. Outside data lies beside the project, and a test that needs it skips without it."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
DATA = PROJECT.parent / "shared" / "data"
IMAGES = DATA / "images"
FIELDS = DATA / "fields"
