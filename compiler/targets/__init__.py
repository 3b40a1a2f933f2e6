"""What the compiler knows of the host and of the device, apart from how to generate code for them."""
