"""The sandbox's throwaway home: the user's settings, the login and hive's note."""
