"""`python -m anysize` is the `anysize` command."""

from anysize.cli import main

if __name__ == "__main__":
    main()
