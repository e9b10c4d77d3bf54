"""Array expressions. Each operation makes a node, and asking for values turns the graph into a kernel."""
