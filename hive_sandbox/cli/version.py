import argparse

from hive_sandbox import __version__
from hive_sandbox.cli.context import Context


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace, context: Context) -> int:
    print(f"hive {__version__}")
    return 0
