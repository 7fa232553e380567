from hive_sandbox.cli.main import main

main()
