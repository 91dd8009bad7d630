"""Entry points: the command line, the HTTP gateway and the console."""
