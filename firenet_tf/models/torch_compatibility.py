"""Lets Keras's PyTorch backend hold layers whose names contain dots, such as the backbones' "blocks.1.1.conv_exp"."""

import keras


def escape_variable_paths() -> None:
    """Make `keras.Variable.path` return underscores instead of dots, in the whole process.

    The PyTorch backend uses a variable's path as its `torch.nn.Parameter` name, in which PyTorch rejects dots. No path
    that works without this call changes, and neither do layer names or `.keras` files, which do not store paths. Stored
    models name Keras's own layer classes, so a subclass could not do this.
    """
    get_path = keras.Variable.path.fget
    keras.Variable.path = property(lambda variable: get_path(variable).replace(".", "_"))
