"""The `firenet` command: one thin file a subcommand, which imports what it needs only when it runs."""
