"""From scheduled blocks to plain loops over flat memory."""
