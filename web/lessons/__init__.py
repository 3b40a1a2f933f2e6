"""Lessons: reading their files, checking what they claim, and their pages. docs/lessons.md has the format."""
