"""From tables, arrays, files and other libraries' objects to a `Graph`."""
