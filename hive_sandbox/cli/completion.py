import argparse

from hive_sandbox.cli.context import Context


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'examples:\n  eval "$(hive completion bash)"      in ~/.bashrc\n  hive completion fish | source'
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: argparse.Namespace, context: Context) -> int:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["hive"], shell=args.shell))
    return 0
