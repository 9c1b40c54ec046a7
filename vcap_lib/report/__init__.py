"""A run's report, its tables, and the HTML pages. All are made from plain data, and work from disk."""
