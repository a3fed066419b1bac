"""`qopt`: reads MLIR text or a model, runs passes on it, and writes the result."""

import sys

from qopt.tools import console


def main() -> None:
    console.run("qopt", lambda: run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Runs the command in this process, and gives its exit status."""
    from qopt.tools.driver.flags import parse_flags
    from qopt.tools.driver.job import Job

    return Job(parse_flags(arguments)).run()


if __name__ == "__main__":
    main()
