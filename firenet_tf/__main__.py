"""`python -m firenet_tf` is the `firenet` command."""

from firenet_tf.cli.main import app

app(prog_name="firenet")
