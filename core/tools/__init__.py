"""Tools for the model agent: the table, hooks, execution and output shaping."""
