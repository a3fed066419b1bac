"""Edits that several passes make."""
