"""Tables from files as people save them, for Python and the command line alike."""
