"""From a request to a launch plan, without touching a file, a process or the clock."""
