"""The compilers and runtimes that are compared. Each needs its own process, since their LLVMs do not mix."""
