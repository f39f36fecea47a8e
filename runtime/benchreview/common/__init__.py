"""Errors, files, tables and concurrency: the small tools that every other package uses."""
