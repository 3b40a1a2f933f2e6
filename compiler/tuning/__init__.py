"""The search for faster schedules. Each step is a plain function, so a command or a queue of workers can drive them."""
