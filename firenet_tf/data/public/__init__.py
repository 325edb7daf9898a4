"""The public dataset ("public corpus"): its indexes, its pinned sources, and their download."""
