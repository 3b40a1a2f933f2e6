"""Readers that turn a user's file into a module."""
