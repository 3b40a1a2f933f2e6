"""What a user hands in, as plain data: the program, its options, and the machine that it is for."""
