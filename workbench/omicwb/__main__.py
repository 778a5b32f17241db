"""Run the `omicwb` command as `python -m omicwb`."""

from omicwb.cli import run

if __name__ == "__main__":
    run()
