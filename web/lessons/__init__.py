"""Lessons: reading their files, checking what they claim, and their pages. See docs/reference/lessons.md."""
