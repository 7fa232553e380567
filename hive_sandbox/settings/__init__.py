"""The option table, the files that set options, and hive's folders."""
