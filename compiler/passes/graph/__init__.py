"""The passes that take a graph to loop functions and a host program that calls them."""
