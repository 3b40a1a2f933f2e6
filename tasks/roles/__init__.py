"""What confined children do. Only they and their fork server import these modules; parents know them by name."""

BUILDING = "tasks.roles.building"
COMPILING = "tasks.roles.compiling"
RUNNING = "tasks.roles.running"
SCRIPTING = "tasks.roles.scripting"
