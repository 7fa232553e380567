"""The command line. A file per verb: parse, call, render."""
