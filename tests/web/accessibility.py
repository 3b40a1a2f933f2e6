"""axe-core's verdict on a page."""

from axe_playwright_python.sync_playwright import Axe


def serious_violations(page):
    """What axe-core calls serious or critical on the page as it is now, in the light theme and in the dark one."""
    found = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        # The second theme differs in its colours alone.
        options = {"resultTypes": ["violations"]} | ({"runOnly": ["color-contrast"]} if scheme == "dark" else {})
        found += [
            f"{scheme}, {violation['id']}: {node['html'][:160]} {node['failureSummary']}"
            for violation in Axe().run(page, options=options).response["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"][:3]
        ]
    page.emulate_media(color_scheme="light")
    return found
