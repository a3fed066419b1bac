"""The parts of the `qopt` command."""
