"""The figures of each page section."""
