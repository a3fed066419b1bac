"""`qopt`: reads MLIR text or a model, runs passes on it, and writes the result."""

import gc
import sys

from qopt.tools import console


def main() -> None:
    console.run("qopt", lambda: run(sys.argv[1:], is_last=True))


def run(arguments: list[str], is_last: bool = False) -> int:
    """Runs the command in this process, and gives its exit status. With `is_last`, the process is about to end."""
    from qopt.tools.driver.flags import parse_flags
    from qopt.tools.driver.job import Job

    job = Job(parse_flags(arguments))
    status = job.run()
    # Collecting a large module at exit would take a tenth of the run. But a plug-in may need it, to close its files.
    if is_last and not job.has_plug_ins:
        gc.freeze()
    return status


if __name__ == "__main__":
    main()
