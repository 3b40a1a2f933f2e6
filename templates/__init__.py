"""The Jinja templates of `web`. A leading underscore marks a fragment, which htmx swaps into the page."""
