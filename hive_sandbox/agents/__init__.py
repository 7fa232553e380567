"""Everything hive knows about each agent, as plain data."""
